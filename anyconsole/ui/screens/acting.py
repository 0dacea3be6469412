"""The keys that do to a run what the commands do."""

from collections.abc import Iterable
from pathlib import Path

from anyconsole.ui.keys import GROUPS
from anyconsole.ui.screens.page import Page
from anyruntime.analysis.exporting import export_lines
from anyruntime.client import control
from anyruntime.drivers import starts
from anyruntime.model.errors import UsageError
from anyruntime.model.runs import RESUMABLE, RunSummary
from anyruntime.store.database import Store

_RUN_ACTIONS = {key.id for key in GROUPS["With a run"]}


class Acting(Page):
    @property
    def subject(self) -> RunSummary | None:
        raise NotImplementedError

    def offers(self, action: str) -> bool:
        if action not in _RUN_ACTIONS:
            return super().offers(action)
        if (run := self.subject) is None:
            return False
        can_go_on = run.status in RESUMABLE and run.origin in ("live", "fork")
        return {
            "message": run.is_live or can_go_on,
            "stop": run.is_live or run.status == "parked",
            "ask_to_stop": run.is_live,
            "resume": can_go_on,
            "replay": not run.is_live,
        }.get(action, True)

    def action_message(self) -> None:
        if run := self.subject:
            self.ask("A message for the run's mailbox", lambda text: self.send(run, text))

    def send(self, run: RunSummary, text: str) -> None:
        if text.strip():
            control.send(self.store, run, text)

    def action_stop(self) -> None:
        if (run := self.subject) and self.offers("stop"):
            with self.reporting():
                control.stop(self.store, run, hard=True)

    def action_ask_to_stop(self) -> None:
        if (run := self.subject) and self.offers("ask_to_stop"):
            with self.reporting():
                control.stop(self.store, run, hard=False)
                self.console.say("Asked the program to stop.")

    def action_resume(self) -> None:
        if run := self.subject:
            with self.reporting():
                self.console.launch(starts.resume(self.store, run))

    def action_replay(self) -> None:
        if run := self.subject:
            with self.reporting():
                self.console.launch(starts.replay(self.store, run))

    def action_export(self) -> None:
        if run := self.subject:

            def export(name: str, store: Store) -> str:
                return save_new(name, (line.encode() for line in export_lines(store, run)))

            self.ask(
                "File to export to",
                lambda name: self.console.in_background(
                    lambda store: export(name, store), self.console.say
                ),
                f"{run.id}.jsonl",
            )


def save_new(name: str, pieces: Iterable[bytes]) -> str:
    """Write a private file that does not exist yet, and say so."""
    path = Path(name.strip()).expanduser()
    try:
        path.touch(mode=0o600, exist_ok=False)
        with path.open("wb") as file:
            file.writelines(pieces)
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}. Choose another name.") from error
    return f"Saved {path.resolve()}"
