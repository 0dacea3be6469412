"""The short form of `make kill-sweep`."""

import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
SHARES = (
    "program=6,batch=6,apply=6,queue=6,undo=6,commands=4,restore=4,relay=6,sandbox=6,requests=1"
)


@pytest.mark.long
def test_no_write_is_sent_twice_and_none_is_off_the_record():
    command = [sys.executable, "-m", "tests.sweep", "51", "--workers=1", f"--shares={SHARES}"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "51 of 51 kills, 0 failed" in done.stdout
