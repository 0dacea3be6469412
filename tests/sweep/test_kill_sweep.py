"""The short form of `make kill-sweep`."""

import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]


def test_no_write_is_sent_twice_and_none_is_off_the_record():
    command = [sys.executable, "-m", "tests.sweep", "32", "--workers", "1"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "32 of 32 kills, 0 failed" in done.stdout
    assert "\nrequests " in done.stdout
