"""The manual's examples run, and its links lead somewhere."""

import re
import shlex
import sys
import tomllib
from pathlib import Path

import click
import pytest

from anyconsole.cli.main import cli
from anyruntime.store import agent_config
from tests.support.providers import Anthropic
from tests.support.server import Reply

ROOT = Path(__file__).parents[2]
DOCS = sorted(ROOT.glob("docs/**/*.md"))
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", ROOT / "examples" / "README.md", *DOCS]
# A block that is "saved as" a file is used by its page's transcript, which test_guides.py follows.
BLOCK = re.compile(r"^(<!-- (?:not run:|saved as) [^\n]*\n)?```(\w+)\n(.*?)^```$", re.M | re.DOTALL)


def blocks(language, pages=PAGES):
    for page in pages:
        text = page.read_text()
        for found in BLOCK.finditer(text):
            if found[2] == language and not found[1]:
                line = text.count("\n", 0, found.start()) + 1
                yield pytest.param(found[3], id=f"{page.name}:{line}")


def is_host_code(block):
    """tests/api runs the host code of python-api.md."""
    return re.search(r"^(import anyruntime|from anyruntime|def test_)", block, re.MULTILINE)


@pytest.fixture
def local(home, server, monkeypatch):
    """Stands in for every service that the manual names, and points a block at the stand-in."""
    issue = {"number": 7, "id": 7, "labels": [], "url": server.url, "days": 40}
    for path in ("/issues", "/tickets", "/repos/you/yours/issues"):
        server.routes[path] = [issue]
    server.routes["/user"] = {"login": "you"}
    server.routes["/cat.png"] = Reply(b"\x89PNG", headers={"Content-Type": "image/png"})
    model = Anthropic(server).script("A cat.")
    for key, tier in agent_config.DEFAULTS.items():
        agent_config.put(home.store, key, tier | {"base_url": server.url, "api_key_ref": None})
    monkeypatch.setenv("GITHUB_TOKEN", "token-of-the-manual")
    home.config(f'[credentials."connector.key.github"]\nhosts = ["{server.host}"]')
    home.write("setup.cfg", "[metadata]\nversion = 1.0\nstrict = true\n")
    home.write("test_nothing.py", "def test_nothing(): pass")
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}:/usr/bin:/bin")

    def pointed(block):
        block = re.sub(r"https://[\w.]+", server.url, block)
        return re.sub(r'("anthropic:[\w-]+")', rf'\1, base_url="{model.server.url}"', block)

    return pointed


@pytest.mark.parametrize("block", [b for b in blocks("python") if not is_host_code(b.values[0])])
def test_each_program_runs(home, local, block):
    home.allow("http.*", "github.*", "fs.*", "sh.run")
    result = home.run(local(block), args={"repo": "you/yours"}, shell=True)
    assert (result.status, result.error) == ("ok", None)


def test_the_inspection_example_runs(home, capsys):
    [block] = blocks("python", [ROOT / "docs/reference/policy.md"])
    home.write("draft.toml", "")
    exec(block.values[0])
    assert capsys.readouterr().out == "calendar.events_list False allow\n"


@pytest.mark.long
@pytest.mark.parametrize("block", list(blocks("toml")))
def test_each_settings_file_is_accepted(home, block):
    keys = tomllib.loads(block)
    home.places.tools.mkdir()
    catalog = home.places.tools / f"{keys.get('id')}.toml"
    policy, config = home.places.policy_file, home.places.config_file
    (policy if "rule" in keys else catalog if "command" in keys else config).write_text(block)
    done = home.cli("doctor")
    assert done.returncode == 0, done.stdout


@pytest.mark.parametrize("block", list(blocks("sh")))
def test_each_command_line_parses(block):
    for line in re.findall(r"^anyconsole\b.*", block, re.MULTILINE):
        words = shlex.split(line.partition(" | ")[0].partition(" > ")[0], comments=True)[1:]
        command = cli
        while isinstance(command, click.Group) and words:
            command = command.get_command(click.Context(command), words.pop(0))
        assert command.make_context("anyconsole", words), line


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_each_link_leads_somewhere(page):
    prose = re.sub(r"`[^`\n]*`", "", BLOCK.sub("", page.read_text()))
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]


def test_each_page_is_listed_in_the_readme_or_in_the_index_of_the_reference():
    listed = {
        index.parent / path
        for index in (ROOT / "README.md", ROOT / "docs/reference/README.md")
        for path in re.findall(r"\]\(([^)#]+)\)", index.read_text())
    }
    assert set(DOCS) - listed == set()


def test_the_changelog_begins_with_this_release():
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert re.findall(r"^## (.*)", (ROOT / "CHANGELOG.md").read_text(), re.MULTILINE)[0] == version
