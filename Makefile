PYTHON ?= python3
PYTHONS ?= python3.11 python3.13
POINTS ?= 10000
BIN := .venv/bin
# Other makers' agents run with no network but loopback.
OFFLINE := bwrap --unshare-net --dev-bind / /

.PHONY: demo test test-long test-agents kill-sweep mcp-parts frameworks services check-catalogs lint bench install-matrix screenshots reference

demo: .venv/.runtime
	$(BIN)/anyconsole demo

test: .venv/.dev tests/support/oidc/node_modules
	$(BIN)/pytest -n auto -q

test-long: .venv/.dev tests/support/oidc/node_modules mcp-parts frameworks services .venv-node
	$(BIN)/pytest -m 'long and not agents' -q

test-agents: .venv/.dev mcp-parts tests/support/agents/node_modules
	$(OFFLINE) $(BIN)/pytest -m agents -q

kill-sweep: .venv/.dev
	$(BIN)/python -m tests.sweep $(POINTS)

mcp-parts: .venv-mcp/.installed tests/support/mcp_parts/node_modules

frameworks: .venv-frameworks/.installed

services: .venv-gitea/bin/gitea tests/support/specs/node_modules

check-catalogs: .venv/.dev tests/support/specs/node_modules .venv-specs/.installed
	$(BIN)/python -m scripts.catalog_check \
		tests/support/specs/node_modules/@octokit/openapi/generated/api.github.com.json .venv-specs

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	for program in runtime/anyruntime/guest/programs/*/; do $(BIN)/mypy "$$program"*.py || exit; done
	$(BIN)/lint-imports --no-logo
	$(BIN)/python -m scripts.command_reference | diff docs/reference/commands.md - \
		|| { echo "docs/reference/commands.md is out of date: run make reference"; exit 1; }

bench: .venv/.dev .venv-peers/.installed .venv-mitmproxy/bin/mitmdump
	$(BIN)/python -m benchmarks $(ONLY)

install-matrix: .venv/.dev
	$(BIN)/python -m scripts.install_matrix $(PYTHONS)

screenshots: .venv/.dev tests/support/agents/node_modules
	$(OFFLINE) $(BIN)/python -m scripts.screenshots

reference: .venv/.dev
	$(BIN)/python -m scripts.command_reference > docs/reference/commands.md

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.runtime: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/.dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	touch $@ .venv/.runtime

.venv-peers/.installed: benchmarks/peers/requirements.txt
	$(PYTHON) -m venv .venv-peers
	.venv-peers/bin/python -m pip install --quiet --requirement $<
	touch $@

.venv-mcp/.installed: tests/support/mcp_parts/requirements.txt
	$(PYTHON) -m venv .venv-mcp
	.venv-mcp/bin/python -m pip install --quiet --requirement $<
	touch $@

.venv-frameworks/.installed: tests/sandbox/frameworks.txt | .venv/.dev
	$(PYTHON) -m venv --without-pip .venv-frameworks
	$(BIN)/uv pip install --quiet --compile-bytecode --python .venv-frameworks --requirement $<
	touch $@

# It needs Python 3.12.
.venv-mitmproxy/bin/mitmdump: | .venv/.dev
	micromamba create --quiet --yes --prefix "$(CURDIR)/.venv-mitmproxy" --channel conda-forge python=3.12
	$(BIN)/uv pip install --quiet --python .venv-mitmproxy/bin/python 'mitmproxy>=12,<13'

# MCP's conformance suite needs a newer Node than Debian's. Without micromamba, it gets yours.
.venv-node:
	if command -v micromamba; then \
		micromamba create --quiet --yes --prefix $(CURDIR)/$@ --channel conda-forge nodejs=22; fi

tests/support/mcp_parts/node_modules: tests/support/mcp_parts/package.json
	npm install --no-package-lock --prefix $(@D) && touch $@

# Without npm, the tests that need this server are skipped.
tests/support/oidc/node_modules: tests/support/oidc/package.json
	if command -v npm; then npm install --no-package-lock --prefix $(@D) && touch $@; fi

tests/support/agents/node_modules: tests/support/agents/package.json
	npm install --no-package-lock --prefix $(@D) && touch $@

.venv-gitea/bin/gitea:
	micromamba create --quiet --yes --prefix "$(CURDIR)/.venv-gitea" --channel conda-forge gitea=1.25

.venv-specs/.installed: scripts/catalog_check/requirements.txt | $(BIN)/python
	rm -rf $(@D)
	$(BIN)/python -m pip install --quiet --no-deps --no-compile --target $(@D) --requirement $<
	touch $@

tests/support/specs/node_modules: tests/support/specs/package.json
	npm install --no-package-lock --prefix $(@D) && touch $@
