"""The kill sweep: python -m tests.sweep POINTS. docs/benchmarks.md gives its method."""

import argparse
import gc
import math
import multiprocessing
import os
import random
import signal
import sys
import tempfile
import time
import traceback
from collections import Counter
from contextlib import suppress
from functools import partial
from itertools import accumulate, pairwise
from multiprocessing.connection import wait
from pathlib import Path

import tests.conftest  # noqa: F401  (It points at the tests' cache, and away from the keyring.)
from tests.support.home import Home
from tests.sweep import kinds
from tests.sweep.scene import OUTCOMES
from tests.sweep.stage import WATCHED, Doom, Stage

KINDS = {
    "program": kinds.Program,
    "batch": kinds.Batch,
    "apply": kinds.Apply,
    "queue": kinds.Queue,
    "undo": kinds.Undo,
    "commands": kinds.Commands,
    "restore": kinds.Restore,
    "relay": kinds.Relay,
    "sandbox": kinds.Sandbox,
    "requests": kinds.Requests,
    "openai": kinds.OpenAi,
}
# The more a kind's point costs, the fewer it gets.
SHARES = (
    "program=2000,batch=1300,apply=1000,queue=1000,undo=700,commands=600,restore=600,"
    "relay=2100,sandbox=600,requests=80,openai=20"
)
POINTS_TO_A_SCENE = 50
FAILED = "FAILED"


def shares(text):
    pairs = (pair.split("=") for pair in text.split(","))
    if (found := {name: int(share) for name, share in pairs}).keys() - KINDS.keys():
        raise argparse.ArgumentTypeError(f"the kinds are {', '.join(KINDS)}")
    return found


def scenes_for(points, shares):
    """(kind, number, points) for each scene, mixed so that a sweep cut short has every kind."""
    edges, scenes = [0, *accumulate(shares.values())], []
    for name, (low, high) in zip(shares, pairwise(edges), strict=True):
        share = points * high // edges[-1] - points * low // edges[-1]
        count = math.ceil(share / POINTS_TO_A_SCENE)
        scenes += [(n / count, name, n, len(range(n, share, count))) for n in range(count)]
    return [scene[1:] for scene in sorted(scenes, key=lambda scene: scene[0])]


def sweep(stage, name, seed, points):
    """Yields the outcome of each kill. One falls in each of `points` equal stretches of the run."""
    chance, watched = random.Random(seed), getattr(KINDS[name], "watched", WATCHED)
    whole = Doom(watched=watched)
    stage.clear()
    scene = KINDS[name](chance, stage.server)
    stage.play_here(scene.set_up)
    stage.keep()
    stage.restore()
    stage.play_here(scene.act, whole)
    with Home(Path.cwd()) as home:
        scene.check_ended(home)
    # Or each child's first collection would copy the whole heap.
    gc.collect()
    gc.freeze()
    edges = [1 + whole.steps * n // points for n in range(points + 1)]
    steps = [chance.randrange(*stretch) for stretch in pairwise(edges)]
    spare = sorted(set(range(1, whole.steps)) - set(steps))
    for step in steps:
        try:
            outcome = kill_and_recover(stage, scene, step)
        except Exception:
            outcome = FAILED
            print(f"{seed}, step {step}: {traceback.format_exc()}", file=sys.stderr, flush=True)
        if outcome:
            yield outcome
        else:
            # Threads make some runs a little shorter. One that lived is no point.
            steps.append(spare.pop(chance.randrange(len(spare))))


def kill_and_recover(stage, scene, step):
    stage.restore()
    if not stage.play_in_child(scene.act, Doom(step, getattr(scene, "watched", WATCHED))):
        return None
    with Home(Path.cwd()) as home:
        outcome = scene.check_killed(home)
    stage.play_in_child(partial(scene.recover, is_hasty=step % 2 == 0))
    with Home(Path.cwd()) as home:
        scene.check_ended(home)
    return outcome


def cpu_seconds():
    return sum(os.times()[:4])


def work(folder, scenes, taken, seed, results):
    # A group of its own, so that its children can be ended with it.
    os.setpgid(0, 0)
    stage, spent = Stage(folder), 0
    while True:
        with taken.get_lock():
            index, taken.value = taken.value, taken.value + 1
        if index >= len(scenes):
            return
        name, number, points = scenes[index]
        named = f"{name} {number} of seed {seed}"
        try:
            for outcome in sweep(stage, name, named, points):
                before, spent = spent, cpu_seconds()
                results.send((name, outcome, spent - before))
        except BrokenPipeError:
            return
        except Exception:
            # The other scenes go on, and the count falls short.
            print(f"{named}, with no kill: {traceback.format_exc()}", file=sys.stderr, flush=True)


class Tally:
    """The kills so far."""

    def __init__(self, points):
        self.points, self.outcomes, self.cpu = points, {}, Counter()
        self.started = self.told = time.monotonic()

    def add(self, name, outcome, cpu):
        self.outcomes.setdefault(name, Counter())[outcome] += 1
        self.cpu[name] += cpu
        if time.monotonic() > self.told + 15:
            self.told = time.monotonic()
            print(self.summary(), flush=True)

    def all(self):
        return sum(self.outcomes.values(), Counter())

    def summary(self):
        kills, seconds = self.all(), time.monotonic() - self.started
        return f"{kills.total()} of {self.points} kills, {kills[FAILED]} failed, in {seconds:.0f} s"

    def table(self):
        rows = [(n, self.outcomes[n], self.cpu[n]) for n in KINDS if n in self.outcomes]
        heads = ["kills", *OUTCOMES, FAILED, "CPU s each"]
        yield "  ".join([" " * 8, *heads])
        for name, kills, cpu in [*rows, ("all", self.all(), self.cpu.total())]:
            each = f"{cpu / (kills.total() or 1):.3f}"
            cells = zip([kills.total(), *(kills[h] for h in heads[1:-1]), each], heads, strict=True)
            yield "  ".join([f"{name:8}", *(f"{cell:>{len(head)}}" for cell, head in cells)])


def gather(pipes, tally):
    while pipes:
        for pipe in wait(pipes):
            try:
                tally.add(*pipe.recv())
            except EOFError:
                pipes.remove(pipe)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("points", type=int)
    parser.add_argument("--shares", type=shares, default=SHARES, help="default: %(default)s")
    parser.add_argument("--seed", default="1")
    parser.add_argument("--workers", type=int, default=os.cpu_count())
    options = parser.parse_args()
    scenes, tally = scenes_for(options.points, options.shares), Tally(options.points)
    forking, workers, pipes = multiprocessing.get_context("fork"), [], []
    taken = forking.Value("i")
    with tempfile.TemporaryDirectory(prefix="kill-sweep-", ignore_cleanup_errors=True) as folder:
        for number in range(options.workers):
            ours, theirs = forking.Pipe(duplex=False)
            given = (Path(folder, str(number)), scenes, taken, options.seed, theirs)
            workers.append(forking.Process(target=work, args=given))
            workers[-1].start()
            theirs.close()
            pipes.append(ours)
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        with suppress(KeyboardInterrupt):
            gather(pipes, tally)
        # `timeout make …` sends it twice.
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        for worker in workers:
            with suppress(ProcessLookupError):
                os.killpg(worker.pid, signal.SIGKILL)
            worker.join()
    print(*tally.table(), tally.summary(), sep="\n")
    sys.exit(tally.all().total() < options.points or tally.all()[FAILED] > 0)


if __name__ == "__main__":
    main()
