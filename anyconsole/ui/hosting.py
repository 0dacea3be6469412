"""The runs that this console embeds, each on a thread of its own."""

import threading
from collections.abc import Callable
from typing import Any

from anyruntime.drivers.program.runner import Runner
from anyruntime.drivers.starts import Start
from anyruntime.model.front_end import FrontEnd
from anyruntime.model.result import Result
from anyruntime.places import Places


class _AtTheConsole(FrontEnd):
    takes_secrets = True


class Host:
    def __init__(self, places: Places) -> None:
        self.places = places
        self.runners: dict[str, Runner] = {}
        self.results: dict[str, Result] = {}
        self._threads: list[threading.Thread] = []
        self._is_leaving = False
        self._lock = threading.Lock()

    def claim(self, plan: Start, progress: Callable[[str], None] | None = None) -> Runner:
        """May block for as long as it takes to build the interpreter."""
        return Runner(self.places, plan, _AtTheConsole("wait"), progress)

    def start(self, runner: Runner) -> None:
        def execute() -> None:
            self.results[runner.run.id] = runner.execute()

        with self._lock:
            if self._is_leaving:
                runner.leave()
            self.results.pop(runner.run.id, None)
            self.runners[runner.run.id] = runner
            self._threads.append(threading.Thread(target=execute))
            self._threads[-1].start()

    def live(self, run_id: str) -> Runner | None:
        return None if run_id in self.results else self.runners.get(run_id)

    def prompt(self, run_id: str, hold_id: str) -> Any:
        """What takes secret input for a hold, if its run is one of ours."""
        runner = self.live(run_id)
        return runner and runner.front_end.prompts.get(hold_id)

    def leave(self) -> None:
        """Park or interrupt every run, and wait until each is on record."""
        with self._lock:
            self._is_leaving = True
        for runner in self.runners.values():
            runner.leave()
        for thread in self._threads:
            thread.join()
