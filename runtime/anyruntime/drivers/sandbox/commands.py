"""The two ways to run something in the sandbox: as the command itself, or as a watched script."""

import os
import select
import stat
import subprocess
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from anyruntime.broker.call_runner import CallRunner
from anyruntime.broker.pipeline import Pipeline
from anyruntime.broker.spans import Spans
from anyruntime.drivers import requirements
from anyruntime.drivers.call_loop import CallLoop
from anyruntime.drivers.sandbox import pythons
from anyruntime.drivers.sandbox.mounts import Mount
from anyruntime.drivers.sandbox.process import Address, SandboxProcess
from anyruntime.drivers.sandbox.session import Sandboxed
from anyruntime.drivers.sandbox.settings import OWN_FOLDER
from anyruntime.drivers.starts import Start
from anyruntime.model import limits
from anyruntime.model.errors import UsageError
from anyruntime.model.front_end import FrontEnd, InputQuestion
from anyruntime.model.result import Result
from anyruntime.model.runs import AWAITING_MESSAGE
from anyruntime.places import Places
from anyruntime.store import runs

_PIECE_BYTES = 65_536
_QUIET_SECONDS = 0.1
_MOST_NAMED = 5
_MOST_SIBLINGS = 200


class WrappedCommand(Sandboxed):
    """A command that has our terminal, pipes and other open files as its own."""

    last_output = ""
    """The end of what it printed, if that came to us."""

    def launch(self, loop: CallLoop, ca_pem: bytes, addresses: Sequence[Address]) -> SandboxProcess:
        return self.walls.start(self.command, ca_pem, addresses, pass_fds=_inherited())

    def drive(self, runner: CallRunner, spans: Spans) -> Result:
        result = super().drive(runner, spans)
        # Past 125, all codes but git's 128 say that it did not start, or that a signal ended it.
        if self.exit_code and (self.exit_code <= 125 or self.exit_code == 128):
            for text in self.why_it_may_have_failed():
                self.front_end.notice(text)
        return result

    def why_it_may_have_failed(self) -> list[str]:
        """What the sandbox kept from it, and the options that would lend that."""
        words = self.walls.advice.after_failure(self.last_output, has_other_cause=self.met_refusal)
        if hidden := sorted(self.environment.sandbox_secrets.hidden):
            named = [name for name in hidden if name in self.last_output] or hidden
            more = f" and {len(named) - _MOST_NAMED} more" if len(named) > _MOST_NAMED else ""
            listed = ", ".join(named[:_MOST_NAMED]) + more
            words.append(f"It had stand-ins for {listed}. --env NAME lends a real value.")
        return words


def _inherited() -> list[int]:
    """The pipes and files that a shell opened for the command, as `<(ls)` and `3>log` do."""
    found = []
    for number in map(int, os.listdir("/proc/self/fd")):
        with suppress(OSError):
            mode = os.fstat(number).st_mode
            is_plain = stat.S_ISFIFO(mode) or stat.S_ISREG(mode)
            found += [number] if number > 2 and is_plain and os.get_inheritable(number) else []
    return found


class SandboxedScript(WrappedCommand):
    """A Python script whose output becomes the run's prints."""

    def __init__(
        self,
        places: Places,
        start: Start,
        front_end: FrontEnd,
        progress: Callable[[str], None] | None = None,
    ) -> None:
        self._progress = progress or (lambda stage: None)
        self._unended = b""
        """Output that is short of a line's end."""
        front_end.on_ask = "wait" if front_end.on_ask == "park" else front_end.on_ask
        super().__init__(places, start, front_end, ())

    def prepare(self) -> None:
        super().prepare()
        options, walls = self.start.options, self.walls
        script = Path(options.entry or "")
        if self.environment.places.is_private(script.resolve()):
            raise UsageError(f"{script} is among anyconsole's own files. Move it elsewhere.")
        python = pythons.users_python(walls.workspace)
        if declared := [*options.packages, *_declared_in(script)]:
            folder = pythons.environment_with(
                self.environment.places.cache, declared, self._progress
            )
            walls.mounts.by_path[inside := OWN_FOLDER / "python"] = Mount("read", folder)
            walls.variables["PATH"] = f"{inside}/bin:{walls.variables.get('PATH', os.defpath)}"
            walls.variables["VIRTUAL_ENV"], python = str(inside), f"{inside}/bin/python"
        walls.variables["PYTHONUNBUFFERED"] = "1"
        if not walls.mounts.shows(script.parent.resolve()):
            for path in (script, *_modules_beside(script)):
                walls.mounts.show(path)
        name = str(script).removeprefix(f"{walls.workspace}/")
        self.command = [python, f"./{name}" if name.startswith("-") else name, *options.argv]

    def call_loop(self, pipeline: Pipeline, spans: Spans) -> CallLoop:
        self._spans, self._store = spans, pipeline.journal.store
        return super().call_loop(pipeline, spans)

    def launch(self, loop: CallLoop, ca_pem: bytes, addresses: Sequence[Address]) -> SandboxProcess:
        process = self.walls.start(
            *(self.command, ca_pem, addresses),
            # The console has the terminal, and takes what is typed for the script.
            stdin=subprocess.PIPE if self.front_end.takes_secrets else None,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            bufsize=0,
            start_new_session=True,
        )
        assert process.bwrap.stdout is not None
        self._output = process.bwrap.stdout
        os.set_blocking(self._output.fileno(), False)
        process.resources.enter_context(self._output)
        if process.bwrap.stdin:
            process.resources.enter_context(process.bwrap.stdin)
            loop.later(_QUIET_SECONDS, partial(self._pass_input, loop, process))
        process.resources.callback(self._print_the_rest)
        watched = (loop, os.dup(self._output.fileno()), ended := threading.Event())
        process.resources.callback(ended.set)
        threading.Thread(target=self._watch_output, args=watched, daemon=True).start()
        return process

    def _watch_output(self, loop: CallLoop, output: int, ended: threading.Event) -> None:
        """Have the run's thread read the output, so that a script cannot print faster than that."""
        taken = threading.Semaphore(0)
        with open(output, "rb"):
            waiting = select.poll()
            waiting.register(output, select.POLLIN)
            while not ended.is_set() and waiting.poll()[0][1] & select.POLLIN:
                loop.post(self._print_some)
                loop.post(taken.release)
                while not (taken.acquire(timeout=_QUIET_SECONDS) or ended.is_set()):
                    pass

    def _print_some(self) -> bool:
        piece = self._output.read(_PIECE_BYTES) or b""
        *lines, self._unended = (self._unended + piece).split(b"\n")
        for line in lines:
            self._print(line)
        if len(self._unended) > limits.MIB:
            self._print_unended()
        return bool(piece)

    def _print_unended(self) -> str:
        text, self._unended = self._unended, b""
        return self._print(text) if text else ""

    def _print(self, line: bytes) -> str:
        text = line.decode(errors="replace").removesuffix("\r")
        self.last_output = f"{self.last_output}{text}\n"[-2000:]
        self._spans.print({"text": text})
        return text

    def _print_the_rest(self) -> None:
        while not self.stop.is_fault and self._print_some():
            pass
        self._print_unended()

    def _pass_input(self, loop: CallLoop, process: SandboxProcess) -> None:
        """While the script reads its input, ask the person for a line, and then hand it over."""
        store, number, typed = self._store, self.run.no, process.bwrap.stdin
        assert typed is not None
        if not process.is_reading_input:
            self._ask(None)
        elif mail := runs.unread_mail(store, number):
            runs.consume_mail(store, number, first := min(mail))
            self._ask(None)
            line = f"{mail[first].get('text', '')}\n".encode(errors="replace")
            threading.Thread(target=_write, args=(typed.write, line), daemon=True).start()
        elif not self.front_end.question:
            self._print_some()
            self._ask(InputQuestion(self._print_unended()))
        loop.later(_QUIET_SECONDS, partial(self._pass_input, loop, process))

    def _ask(self, question: InputQuestion | None) -> None:
        if question is not self.front_end.question:
            line = AWAITING_MESSAGE if question else ""
            runs.set_status_line(self._store, self.run.no, line, time.time())
            self.front_end.input_wanted(question)


def _write(write: Callable[[bytes], object], line: bytes) -> None:
    with suppress(OSError, ValueError):
        write(line)


def _declared_in(script: Path) -> list[str]:
    # Python itself takes other encodings, and a declaration is in ASCII.
    source = script.read_bytes()[: limits.SOURCE_BYTES].decode("utf-8-sig", "replace")
    declared = requirements.in_script(source, script.name)
    requirements.check_count(declared)
    return [requirements.checked(each, script.name) for each in declared]


def _modules_beside(script: Path) -> list[Path]:
    """What a script outside the workspace may import. The rest of its folder is not lent."""
    packages = (path.parent for path in script.parent.glob("*/__init__.py"))
    found = (path for path in (*script.parent.glob("*.py"), *packages) if not path.is_symlink())
    return sorted(found)[:_MOST_SIBLINGS]
