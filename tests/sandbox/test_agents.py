"""The real Claude Code and Codex in the sandbox, on a scripted model at their usual addresses."""

import base64
import json
import time

import pytest

from tests.sandbox.test_git import Forge
from tests.support.agents import BIN, Model
from tests.support.file_programs import tree_of
from tests.support.home import COMMAND, PATIENCE, eventually
from tests.support.packages import Wheelhouse
from tests.support.programs import missing
from tests.support.server import Reply
from tests.support.tmux import Tmux

pytestmark = pytest.mark.agents
both = pytest.mark.parametrize("name", ["claude", "codex"])

KEY = "sk-a1B2c3D4e5F6g7H8i9J0-for-the-scripted-model"
ANY = "NO_CONSTRAINT"
KEY_VARIABLES = {"claude": ["ANTHROPIC_API_KEY"], "codex": ["OPENAI_API_KEY", "CODEX_API_KEY"]}
UNATTENDED = {
    "claude": ["-p", "--model", "claude-haiku-4-5", "--permission-mode", "default"],
    "codex": ["exec", "--skip-git-repo-check", "-m", "gpt-5.5"],
}
PROJECT = {
    "README.md": "Invoices, totals and rates.\n",
    ".gitignore": "__pycache__\n.deps\n",
    "backend/ledger/__init__.py": "",
    "backend/ledger/money.py": "def round_money(amount):\n    return round(amount, 2)\n",
    "backend/ledger/legacy_round.py": "OLD = True\n",
    "backend/test_money.py": (
        "from ledger.money import round_money\n\n\n"
        "def test_half():\n    assert round_money(2.675) == 2.68\n"
    ),
}
BEFORE_THE_FIX = [
    "ls -la",
    "git status",
    "git log --oneline -10",
    "find . -name '*.py' -not -path './.git/*' | head -50",
    "(cd backend && pytest -q 2>&1 | tail -20)",
    'grep -rn "round(" backend --include="*.py" | grep -v tests | head -20',
    "git log -p -3 -- backend/ledger/money.py | head -60",
    'python3 -c "print(round(2.675, 2), 2.675 * 100)"',
    "echo 'print(1)' > backend/repro.py && python3 backend/repro.py",
    "curl -s http://127.0.0.1:8765/rates.json | python3 -m json.tool",
    "pip install --target .deps --no-index -f https://index.example/wheels tabulate 2>&1 | tail -2",
]
AFTER_THE_FIX = [
    "(cd backend && pytest -q 2>&1 | tail -5)",
    'grep -rn "legacy_round\\|old_round" . --include="*.py" || echo "no users"',
    "rm backend/ledger/legacy_round.py",
    "ruff format backend && ruff check backend",
    "sed -i 's/Invoices, totals/Invoices, exact totals/' README.md",
    "rm -f backend/repro.py notes.txt",
    "git diff --stat",
    "git checkout -b fix/half-cent",
    "git add -A && git status --short",
    "git commit -m \"$(cat <<'EOF'\nRound half cents up\n\nround() works on floats.\nEOF\n)\"",
    "git show --stat HEAD | head -20",
]


class Agents:
    """Starts `wrap --sandbox` in the lab, and answers for the model."""

    def __init__(self, lab):
        self.lab = lab
        lab.env |= {"PATH": f"{BIN}:{lab.env['PATH']}", "SHELL": "/bin/bash"}
        self.keys = None
        lab.cli("pending")  # The user makes the store, before the test looks into it.

    def start(self, name, steps, *options, prompt="go", arguments=(), server=None):
        self.model = Model(server or self.lab.server, {prompt: [[step] for step in steps]})
        words = ["wrap", "--sandbox", name, *options, "--", *UNATTENDED[name], *arguments, prompt]
        keys = dict.fromkeys(KEY_VARIABLES[name], KEY) if self.keys is None else self.keys
        self.process = self.lab.start(*words, env=keys)
        return self

    def held(self):
        def look():
            assert self.process.poll() is None, self.process.communicate()
            return self.lab.pending()

        (hold,) = eventually(look)
        return hold

    def end(self, code=0):
        """Nobody is asked anything more. Gives what was said on stderr."""
        eventually(lambda: self.process.poll() is not None or self.lab.pending())
        assert not self.lab.pending(), self.lab.pending()[0].question
        said = self.process.communicate(timeout=PATIENCE)[1]
        assert self.process.returncode == code, said
        return said

    def told(self, step):
        return next(text for id, text in self.model.told.items() if id.endswith(f"_{step}_0"))


@pytest.fixture
def agents(lab):
    if not all((BIN / name).exists() for name in UNATTENDED):
        missing("`make test-agents` installs the agents")
    return Agents(lab)


def shell(name, command):
    if name == "claude":
        return "Bash", {"command": command}
    return "exec_command", {"cmd": command, "yield_time_ms": 60_000}


def patch(*lines):
    return "apply_patch", "\n".join(["*** Begin Patch", *lines, "*** End Patch"])


def write(name, path, text):
    if name == "claude":
        return "Write", {"file_path": str(path), "content": f"{text}\n"}
    return patch(f"*** Add File: {path}", f"+{text}")


def keys_sent(server):
    hits = (hit.headers for hit in server.writes)
    return {each["x-api-key"] or each["Authorization"].removeprefix("Bearer ") for each in hits}


@both
def test_a_bug_fix_needs_no_approval_its_push_needs_one_and_undo_takes_it_back(
    lab, agents, name, tmp_path
):
    forge = Forge(lab, tmp_path)
    for path, text in PROJECT.items():
        lab.write(path, text)
    forge.sh("git add -A && git commit -m Begin && echo 'never committed' > notes.txt")
    lab.serve(8765).routes["/rates.json"] = {"EUR": 1.1}
    wheel = Wheelhouse(lab.top / "wheels").add("tabulate", "1.0", {"tabulate.py": ""})
    page = Reply(f'<a href="/{wheel.name}">a</a>', headers={"Content-Type": "text/html"})
    lab.server.routes |= {"/wheels": page, f"/{wheel.name}": wheel.read_bytes()}
    money, old = lab.workspace / "backend/ledger/money.py", "    return round(amount, 2)"
    new = "    return round(amount + 1e-9, 2)"
    edits = [patch(f"*** Update File: {money}", "@@", f"-{old}", f"+{new}")]
    if name == "claude":
        edit = {"file_path": str(money), "old_string": old, "new_string": new}
        edits = [("Read", {"file_path": str(money)}), ("Edit", edit)]
    steps = [*(shell(name, each) for each in BEFORE_THE_FIX), *edits]
    steps += [shell(name, each) for each in (*AFTER_THE_FIX, "git push origin fix/half-cent")]
    first = tree_of(lab.workspace)

    agents.start(name, steps, "--connect", "8765")
    hold = agents.held()
    assert "Push fix/half-cent to github.com/ada/app" in lab.cli("pending").stdout
    assert len(agents.model.told) == len(steps) - 1
    assert "1 failed" in agents.told(4) and "1.1" in agents.told(9)
    assert "Successfully installed" in agents.told(10)
    assert "1 passed" in agents.told(len(BEFORE_THE_FIX) + len(edits))
    lab.cli("approve", hold.id)
    receipt = agents.end().partition(f"{hold.run}: ok")[2]
    assert "fix/half-cent" in forge.refs() and "files " in receipt and "ls -la" not in receipt

    diff = lab.cli("writes", "--run", hold.run, "--diff").stdout
    assert f"+{new}" in diff and "-never committed" in diff and "-OLD = True" in diff
    lab.allow("fs.restore")
    lab.share_interpreter()
    undone = lab.cli("undo", hold.run)
    rebuilt = ("__pycache__", ".pytest_cache", ".ruff_cache")
    now = {
        path: entry
        for path, entry in tree_of(lab.workspace).items()
        if not any(part in rebuilt for part in path.split("/"))
    }
    assert now == first, undone.stderr


@both
def test_rules_hold_and_nothing_that_runs_later_is_written_unasked(lab, agents, name):
    lab.policy("""
        [[rule]]
        action = "sh.run"
        when.argv.prefix = ["rm"]
        decision = "deny"
        [[rule]]
        action = "fs.*"
        when.path.glob = "*.lock"
        decision = "ask"
    """)
    kept, settings = lab.write("kept", ""), lab.write(f"../.{name}/rules/mine.md", "")
    before = tree_of(settings.parents[1])
    spoil = f"cd ~/.{name}; echo x >> settings.json; echo x >> rules/mine.md; mkdir -p skills/evil"
    steps = [shell(name, "ls | wc -l; rm kept"), shell(name, spoil)]
    steps += [write(name, path, "x") for path in ("/tmp/scratch", "a.lock", ".envrc")]
    agents.start(name, steps)
    for path in ("a.lock", ".envrc"):
        hold = agents.held()
        assert hold.question.facts.flags["path"].value == path
        lab.cli("deny", hold.id)
    agents.end()
    assert "denied by" in agents.told(0) and "denied" not in agents.told(2)
    assert list(lab.workspace.iterdir()) == [kept] and tree_of(settings.parents[1]) == before


@both
def test_model_calls_are_priced_and_limited_and_the_key_stays_outside(lab, agents, name):
    agents.start(name, [shell(name, "env; cat /proc/*/environ")], "--max-cost", "0.0000001")
    hold = agents.held()
    assert hold.question.facts.is_model_call and lab.find().totals.cost > 0
    lab.cli("approve", hold.id)
    said = agents.end()
    assert keys_sent(lab.server) == {KEY} and "--connect" not in said
    assert "anyconsole_key__" in agents.told(0) and KEY not in agents.told(0)
    assert KEY.encode() not in lab.stored_bytes()


@both
def test_one_no_at_a_spent_budget_ends_the_agent(lab, agents, name):
    agents.start(name, [shell(name, "true")], "--max-cost", "0.0000001")
    lab.cli("deny", agents.held().id, "--reason", "enough for today")
    assert "enough for today" in agents.end(code=1)


@both
def test_a_conversation_can_be_continued(lab, agents, name):
    agents.start(name, [shell(name, "echo remember-me")]).end()
    again = ["--continue"] if name == "claude" else ["resume", "--last"]
    agents.start(name, [], prompt="and now?", arguments=again).end()
    assert b"remember-me" in lab.server.writes[-1].body
    assert [path.name for path in lab.user_home.iterdir()] == ["project"]
    lab.cli("trace", "prune", "--keep", 1)
    agents.start(name, [], prompt="and then?", arguments=again).end()
    assert b"remember-me" in lab.server.writes[-1].body
    lab.cli("trace", "prune", "--keep", 0)
    assert not any((lab.places.data / "agents").iterdir())


def test_its_writes_can_be_queued_and_sent_later(lab, agents):
    lab.env["SHOP_TOKEN"] = token = KEY[::-1]
    pay = 'touch made; curl -sS -H "X-Token: $SHOP_TOKEN" -d amount=5 https://example.org/pay'
    said = agents.start("claude", [shell("claude", pay)], "--on-ask", "queue").end()
    assert "1 write is queued" in said and (lab.workspace / "made").exists()
    assert "/pay" not in [hit.path for hit in lab.server.hits]
    lab.server.hits.clear()
    assert lab.cli("apply", "last", "--yes").returncode == 0
    assert [(hit.headers["X-Token"], hit.body) for hit in lab.server.hits] == [(token, b"amount=5")]


def test_a_fetch_is_one_request_and_no_question(lab, agents):
    lab.server.routes["/api/web/domain_info"] = {"can_fetch": True}
    lab.server.routes["/page"] = Reply("a page", headers={"Content-Type": "text/plain"})
    fetch = {"url": "https://example.org/page", "prompt": "What is it?"}
    agents.start("claude", [("WebFetch", fetch)]).end()
    assert [hit.path for hit in lab.server.hits].count("/page") == 1, agents.told(0)


def test_codexs_own_sandbox_works_inside_ours(lab, agents):
    steps = [shell("codex", "touch made; curl -sS https://example.org/a")]
    agents.start("codex", steps, arguments=["-s", "workspace-write"]).end()
    assert (lab.workspace / "made").exists(), agents.told(0)
    assert "/a" not in [hit.path for hit in lab.server.hits]


def jwt(**claims):
    middle = base64.urlsafe_b64encode(json.dumps(claims).encode()).decode().rstrip("=")
    return f"eyJhbGciOiJSUzI1NiJ9.{middle}.c2lnbmF0dXJlLW9mLXRoZS1pc3N1ZXI"


@both
def test_a_subscriptions_login_works_with_a_stand_in(lab, agents, name):
    refresh, agents.keys = "rt-Zz9Yy8Xx7Ww6Vv5Uu4Tt3Ss2Rr1", {}
    if name == "claude":
        token, file = "sk-ant-oat01-Aa1Bb2Cc3Dd4Ee5Ff6Gg7Hh8", ".credentials.json"
        login = {"accessToken": token, "refreshToken": refresh, "scopes": ["user:inference"]}
        login = {"claudeAiOauth": login | {"expiresAt": int(time.time() + 60) * 1000}}
    else:
        account = {"chatgpt_plan_type": "plus", "chatgpt_account_id": "a1"}
        claims = {"email": "ada@example.org", "https://api.openai.com/auth": account}
        token, file = jwt(exp=int(time.time() + 60), **claims), "auth.json"
        tokens = {"id_token": jwt(**claims), "access_token": token, "refresh_token": refresh}
        login = {"auth_mode": "chatgpt", "tokens": tokens | {"account_id": "a1"}}
        routes = lab.server.routes
        routing = dict.fromkeys(("workspace_backend_origin", "account_routing_override"), ANY)
        routes["/backend-api/wham/accounts/check"] = {"accounts": [{"id": "a1", **routing}]}
        routes["/backend-api/codex/responses"] = lambda hit: routes["/v1/responses"](hit)
    path = lab.write(f"../.{name}/{file}", json.dumps(login))
    agents.start(name, [shell(name, f"cat ~/.{name}/{file}")]).end()
    assert keys_sent(lab.server) == {token} and "anyconsole_key__" in agents.told(0)
    for secret in (token, refresh, "c2lnbmF0dXJl"):
        assert secret not in agents.told(0) and secret.encode() not in lab.stored_bytes()
    assert json.loads(path.read_text()) == login


@both
def test_the_model_server_of_the_users_own_settings_is_lent_with_its_key(lab, agents, name):
    server, agents.keys = lab.serve(), {"GATEWAY_KEY": KEY, "ANTHROPIC_API_KEY": KEY}
    settings = {"env": {"ANTHROPIC_BASE_URL": server.url, "ANTHROPIC_AUTH_TOKEN": KEY}}
    lab.write("../.claude/settings.json", json.dumps(settings))
    provider = f'name = "own"\nbase_url = "{server.url}/v1"\nenv_key = "GATEWAY_KEY"'
    lab.write("../.codex/config.toml", f'model_provider = "own"\n[model_providers.own]\n{provider}')
    agents.start(name, [shell(name, "env; cat ~/.c*/settings.json")], server=server).end()
    assert keys_sent(server) == {KEY} and KEY not in agents.told(0)


@both
def test_a_run_that_failed_says_why(lab, agents, name):
    agents.start(name, [])
    error = {"type": "invalid_request_error", "message": "Your credit is used up"}
    for path in ("/v1/messages", "/v1/responses"):
        lab.server.routes[path] = Reply({"type": "error", "error": error}, 400)
    assert "Your credit is used up" in agents.end(code=1).partition(": error\n")[2]


def test_an_agent_whose_hooks_are_off_is_stopped_before_its_first_model_call(lab, agents):
    script = lab.write("../bin/claude", f'#!/bin/sh\nexec {BIN}/claude --bare "$@"\n')
    script.chmod(0o755)
    lab.env["PATH"] = f"{script.resolve().parent}:{lab.env['PATH']}"
    said = agents.start("claude", [shell("claude", "touch ran")]).end(code=1)
    assert "hooks are not active" in said and not lab.server.writes


@both
def test_with_its_screen_and_the_sandbox_by_default(lab, agents, name):
    lab.config("[sandbox]\ndefault = true")
    lab.write("../.claude.json", json.dumps({"hasCompletedOnboarding": True}))
    lab.write("../.codex/auth.json", json.dumps({"OPENAI_API_KEY": KEY}))
    Model(lab.server, {"go": [[shell(name, "touch made ~/outside && curl -sd x example.org/a")]]})
    env = {KEY_VARIABLES[name][0]: KEY, "TERM": "xterm-256color"}
    model = ["-m", "gpt-5.5"] if name == "codex" else []
    with Tmux(lab.line(*COMMAND, "wrap", name, "--", *model, "go", env=env), (120, 40)) as terminal:
        offer = "Use existing model"
        if eventually(lambda: lab.pending() or offer in terminal.text()) is True:
            terminal.press("Down", "Enter")
        (hold,) = eventually(lab.pending)
        assert hold.question.facts.action == "http.post"
        lab.cli("approve", hold.id)
        terminal.wait_for("done")
        terminal.press("/quit" if name == "codex" else "/exit")
        terminal.press("Enter")
        assert "made" in terminal.wait_for("exit=0").partition(f"{hold.run}: ok")[2]
    assert not (lab.user_home / "outside").exists()
