"""`trace prune` frees the conversations of a sandboxed agent with the runs that had them."""

import os

import pytest

from anyruntime.drivers.sandbox.conversations import folder_for

AGENT = """#!/bin/sh
cd "$CLAUDE_CONFIG_DIR/projects"
head -c 3000000 /dev/zero > "$TALK.jsonl"; echo notes > MEMORY.md; ln -sfn "$OLDPWD" link
"""


@pytest.mark.long
def test_a_conversation_goes_with_its_last_run_and_the_rest_with_the_last_of_all(lab):
    agent = lab.write("../bin/claude", AGENT)
    agent.chmod(0o755)
    lab.env["PATH"] += f":{agent.resolve().parent}"
    own, other = lab.write("own.jsonl", ""), lab.write("../other/a", "").resolve().parent
    for talk, folder in (("old", lab.workspace), ("new", lab.workspace), ("other", other)):
        lab.cli("wrap", "--sandbox", "claude", env={"TALK": talk}, cwd=folder)
    here, there = (folder_for(lab.places, "claude", each) for each in (lab.workspace, other))
    for path in (own, here / "projects/old.jsonl", here / "projects/MEMORY.md"):
        os.utime(path, (0, 0))

    lab.cli("trace", "prune", "--keep", 0, "--dry-run")
    assert (here / "projects/old.jsonl").exists()
    assert " MB." in lab.cli("trace", "prune", "--keep", 2).stdout
    assert sorted(os.listdir(here / "projects")) == ["MEMORY.md", "link", "new.jsonl"]
    lab.cli("trace", "prune", "--keep", 1)
    assert not here.exists() and (there / "projects/other.jsonl").exists() and own.exists()
