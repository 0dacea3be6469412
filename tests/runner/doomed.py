"""Runs a program, and kills itself at the Nth step of the host's work.

`doomed.py PROGRAM` forks one run for each line `N HOME` on stdin, and prints its exit code. With
`--apply` for PROGRAM, the run applies the home's dry run, less its last step; with `--undo`,
it undoes the home's last run.

A step is a call or a return in the broker, the store or the gate, or an SQL statement. With N = 0
the run lives, and leaves its number of steps in its home.
"""

import os
import signal
import sqlite3
import sys

from anyruntime.client import Client
from anyruntime.drivers.program.runner import Runner
from anyruntime.effects import find_effect
from anyruntime.model.front_end import FrontEnd
from anyruntime.places import Places
from anyruntime.store import holds
from anyruntime.store.database import Store
from tests.support import control

WATCHED = tuple(
    f"anyruntime/{part}"
    for part in (
        *("broker/", "gate/gate", "gate/holds", "store/holds", "store/journal"),
        *("store/intents", "store/database", "drivers/closing", "effects/http/exch"),
        *("gate/applying", "store/plans", "effects/undo/undoing"),
    )
)


class Approver(FrontEnd):
    def __init__(self, places):
        super().__init__("wait")
        self.places = places

    def held(self, hold):
        with Store(self.places) as store:
            if holds.answer_to(store, hold.id) is None:
                control.approve(store, hold)

    def printed(self, text):
        with open(self.places.data / "seen", "a") as seen:
            seen.write(text + "\n")


def run(program, places, fatal_step):
    steps = 0

    def step(frame, event, function):
        nonlocal steps
        is_sql = isinstance(getattr(function, "__self__", None), sqlite3.Connection)
        is_ours = event in ("call", "return") and any(
            part in frame.f_code.co_filename for part in WATCHED
        )
        steps += is_ours or is_sql
        if steps == fatal_step > 0:
            os.kill(os.getpid(), signal.SIGKILL)

    with Client(places) as client:
        if program == "--apply":
            dry_run, writes, _ = client.plans.of(client.runs.find("last"))
            plan = client.plans.apply(dry_run, [writes[-1].seq])
        elif program == "--undo":
            plan = client.writes.undo(client.runs.find("last"))
        else:
            plan = client.starts.fresh(program)
    runner = Runner(places, plan, Approver(places))
    sys.setprofile(step)
    runner.execute()
    sys.setprofile(None)
    (places.data / "steps").write_text(str(steps))


if __name__ == "__main__":
    find_effect("http.get")
    for line in sys.stdin:
        number, folder = line.rstrip("\n").split(" ", 1)
        if child := os.fork():
            print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
        else:
            run(sys.argv[1], Places.find(folder), int(number))
            os._exit(0)
