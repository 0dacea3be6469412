"""The README and each guide show what the product really prints."""

import json
import re
import shutil
from pathlib import Path

import pytest

from anyruntime.drivers.sandbox.pythons import environment_with
from tests.docs.transcripts import Newcomer, is_as_shown
from tests.sandbox.test_git import AUTHOR
from tests.support.agents import BIN, KEY, Model
from tests.support.programs import missing, require

ROOT = Path(__file__).parents[2]
AGENTS = pytest.mark.agents


def in_a_clone(lab):
    shutil.copytree(ROOT / "examples", lab.workspace / "examples")


def with_node(lab):
    require("node")
    in_a_clone(lab)


def with_langchain(lab):
    """The lab has no index, so the example's packages are installed beforehand."""
    with_node(lab)
    source = (ROOT / "examples/langchain_agent.py").read_text()
    declared = json.loads(re.search("# dependencies = (.*)", source)[1])
    environment_with(lab.top / "cache", declared, print)


def with_keys(lab):
    tail = "a1B2c3D4e5F6g7H8i9J0"
    lab.env |= {"GITHUB_TOKEN": f"ghp_{tail}", "STRIPE_KEY": f"sk_test_{tail}"}
    lab.env["BILLING_TOKEN"] = tail[::-1]
    lab.server.routes["/v1/balance"] = '{"available": []}\n'


def with_claude_code(lab, script):
    if not (BIN / "claude").exists():
        missing("`make test-agents` installs the agents")
    lab.env |= {"PATH": f"{BIN}:{lab.env['PATH']}", "SHELL": "/bin/bash", "ANTHROPIC_API_KEY": KEY}
    Model(lab.server, {prompt: [[step] for step in steps] for prompt, steps in script.items()})


def in_a_repository_with_a_bug(lab):
    lab.env |= AUTHOR
    total = lab.write("total.py", "def total(prices):\n    return sum(prices[1:])\n")
    lab.write("test_total.py", "from total import total\n\nassert total([1, 2]) == 3\n")
    lab.write(".gitignore", "__pycache__\n")
    lab.plain("sh", "-c", "git init && git add -A && git commit -m 'Add up prices'")
    edit = {"file_path": str(total), "old_string": "prices[1:]", "new_string": "prices"}
    test = ("Bash", {"command": "python -B test_total.py"})
    commit = ("Bash", {"command": "git commit -qam 'Count the first price'"})
    steps = [test, ("Read", {"file_path": str(total)}), ("Edit", edit), test, commit]
    with_claude_code(lab, {"Fix the failing test, and commit": steps})


def with_an_mcp_server(lab):
    if not (servers := (ROOT / ".venv-mcp/bin").resolve()).exists():
        missing("`make mcp-parts` installs the server")
    lab.env["PATH"] += f":{servers}"
    lab.write("notes.txt", "")
    lab.plain("git", "init")
    stage = ("mcp__git__git_add", {"repo_path": ".", "files": ["notes.txt"]})
    with_claude_code(lab, {"Stage my notes": [stage]})


SCENES = [
    pytest.param("README.md", with_node),
    pytest.param("docs/guides/script.md", in_a_clone),
    pytest.param("docs/guides/rules.md", in_a_clone),
    pytest.param("docs/guides/overnight.md", in_a_clone),
    pytest.param("docs/guides/undo.md", in_a_clone),
    pytest.param("docs/guides/keys.md", with_keys),
    pytest.param("docs/guides/sandbox.md", with_langchain, marks=pytest.mark.long),
    pytest.param("docs/guides/coding-agent.md", in_a_repository_with_a_bug, marks=AGENTS),
    pytest.param("docs/guides/mcp.md", with_an_mcp_server, marks=AGENTS),
]


@pytest.mark.long
@pytest.mark.parametrize(("page", "set_the_scene"), SCENES)
def test_the_page_shows_what_its_commands_print(lab, page, set_the_scene):
    lab.share_interpreter()
    set_the_scene(lab)
    Newcomer(lab).follow((ROOT / page).read_text())


def test_every_page_with_a_transcript_is_followed():
    pages = [ROOT / "README.md", ROOT / "docs/concepts.md", *ROOT.glob("docs/guides/*.md")]
    with_one = {page for page in pages if "```console" in page.read_text()}
    assert with_one == {ROOT / scene.values[0] for scene in SCENES}


@pytest.mark.parametrize(
    ("shown", "is_right"),
    [
        ("run_12ab: ok in 3 ms\nsent  2\nbye", True),
        ("run_12ab: ok …\n…\nbye", True),
        ("…\nsent 2\n…\nbye\n…", True),
        ("run_12ab: ok in 3 ms\nsent 3\nbye", False),
        ("run_12ab: ok in 3 ms\nsent 2", False),
        ("run_12ab: ok …\nbye", False),
        ("", False),
    ],
)
def test_only_ids_times_and_marked_gaps_may_differ(shown, is_right):
    assert is_as_shown(shown, "run_5be2c0a41f07: ok in 1.2 s\nsent 2\nbye\n") == is_right
