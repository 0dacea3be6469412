"""The real cage, behind a door that answers from a script."""

import functools
import json
import textwrap

from anyruntime.drivers.program.cage import Cage
from anyruntime.drivers.program.cage.interpreter import ensure_interpreter
from anyruntime.model.errors import EffectError
from anyruntime.model.options import GUEST_VERSION
from anyruntime.places import Places

SEED = "ab" * 32
STARTED = 1_700_000_000.0
# 11:46:40.5 on 3 July 2024 in Berlin, in summer time.
PRESENT = {"epoch": 1_720_000_000.5, "offset_s": 7200, "tz": "Europe/Berlin"}


@functools.cache
def interpreter():
    return ensure_interpreter(Places.find().cache)


class Run:
    """`answers` maps an effect to its output, or to a function of its payload."""

    def __init__(
        self, source, answers=None, *, files=None, args=None, guest_version=GUEST_VERSION, **limits
    ):
        self.files = {"agent.py": source, **(files or {})}
        self.args, self.guest_version = args, guest_version
        self.calls = []
        self.answers = {
            "runtime.get": {"value": None},
            "module.resolve": self._resolve,
            "print": None,
            "span.begin": {"span": "s1"},
            "span.end": {},
            "time.now": PRESENT,
            "env.get": {"present": False, "value": None},
            **(answers or {}),
        }
        settings = {"seed": SEED, "clock": STARTED, "fuel": 10**11, "memory_mib": 512} | limits
        self.cage = Cage(interpreter(), **settings)

    def start(self):
        ending = self.cage.run("agent.py", self.args, self.door, guest_version=self.guest_version)
        self.value, self.error, self.fuel_used = ending.value, ending.error, ending.fuel_used
        return self

    def door(self, request):
        name, _, body = request.partition("\n")
        payload = json.loads(body)
        self.calls.append((name, payload))
        answer = self.answers[name]
        try:
            return "+" + json.dumps(answer(payload) if callable(answer) else answer)
        except EffectError as error:
            return "-" + json.dumps(error.as_json() | {"seq": len(self.calls)})

    def _resolve(self, payload):
        stem = payload["spec"].removeprefix("./")
        for path in (stem, f"{stem}.py", f"{stem}/__init__.py"):
            if path in self.files:
                source = textwrap.dedent(self.files[path])
                return {"objectId": path, "marker": 0, "path": path, "source": source}
        raise EffectError("KeyError", f"no module {stem}")

    @property
    def effects(self):
        """The calls after the two that open every run."""
        return self.calls[2:]

    @property
    def prints(self):
        return [payload["text"] for payload in self.sent("print")]

    def sent(self, name):
        return [payload for effect, payload in self.effects if effect == name]


def run(source, answers=None, **options):
    return Run(source, answers, **options).start()


def run_main(body, answers=None, **options):
    """Run `body` as the body of main, which must succeed."""
    source = "def main():\n" + textwrap.indent(textwrap.dedent(body), "    ")
    finished = run(source, answers, **options)
    assert finished.error is None, finished.error
    return finished


def refuse(type, message):
    def answer(payload):
        raise EffectError(type, message)

    return answer
