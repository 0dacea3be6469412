"""The keys that do to a run what the commands do."""

from collections.abc import Callable, Iterable
from pathlib import Path

from anyconsole.display import displayable
from anyconsole.ui.messages import ReviewPlan, StartRun
from anyconsole.ui.parts import ScreenPart
from anyconsole.ui.session import ConsoleSession
from anyconsole.ui.widgets.base import QuestionLine
from anyruntime.client import Client
from anyruntime.client.runs import is_unfinished
from anyruntime.model.errors import UsageError
from anyruntime.model.front_end import InputQuestion
from anyruntime.model.runs import RunSummary


class RunKeys(ScreenPart):
    """Message, stop, resume, replay and export whichever run `selected` gives."""

    def __init__(
        self, session: ConsoleSession, line: QuestionLine, selected: Callable[[], RunSummary | None]
    ) -> None:
        self._session, self._client = session, session.client
        self._line, self._selected = line, selected

    @property
    def _run(self) -> RunSummary:
        run = self._selected()
        assert run is not None, "no key is offered without a run"
        return run

    def offers(self, key_id: str) -> bool:
        if (run := self._selected()) is None:
            return False
        if key_id == "message" and run.awaits_message:
            return True
        if key_id in ("message", "ask_to_stop", "resume") and not run.abilities.can_resume:
            return False
        if key_id == "replay" and not run.abilities.can_replay:
            return False
        if key_id == "sandbox":
            return self._client.starts.needs_sandbox(run)
        if key_id == "review_plan":
            return self._client.plans.exists(run)
        if key_id == "undo":
            return run.totals.writes > 0  # If they cannot be undone, the key says why.
        can_go_on = is_unfinished(run) and run.origin in ("live", "fork")
        return {
            "message": run.is_live or can_go_on,
            "stop": run.is_live or run.status == "parked",
            "ask_to_stop": run.is_live,
            "resume": can_go_on,
            "replay": not run.is_live,
        }.get(key_id, True)

    def action_message(self) -> None:
        run = self._run
        question = self._session.own_runs.question(run.id)

        def send(text: str) -> None:
            # To `input()`, an empty line is an answer.
            if question or text.strip():
                self._client.runs.send(run, text)

        self._line.ask(asking(question) if question else "A message for the run's mailbox", send)

    def action_stop(self) -> None:
        if self.offers("stop"):  # While someone types, this key is taken without asking.
            with self._session.reporting():
                self._client.runs.stop(self._run, hard=True, gently=True)
                if self._run.is_live and self._client.traces.of(self._run).unsettled_writes():
                    again = f"{self._session.keymap.shown('stop')} again cuts it off"
                    self._session.say(f"Stopping as the write under way ends; {again}.")

    def action_ask_to_stop(self) -> None:
        if self.offers("ask_to_stop"):
            with self._session.reporting():
                self._client.runs.stop(self._run, hard=False)
                self._session.say("Asked the program to stop.")

    def action_resume(self) -> None:
        with self._session.reporting():
            self._session.post(StartRun(self._client.starts.resume(self._run)))

    def action_replay(self) -> None:
        with self._session.reporting():
            self._session.post(StartRun(self._client.starts.replay(self._run)))

    def action_sandbox(self) -> None:
        with self._session.reporting():
            self._session.post(StartRun(self._client.starts.in_sandbox(self._run)))

    def action_review_plan(self) -> None:
        with self._session.reporting():
            self._session.post(ReviewPlan(self._client.plans.of(self._run), (), {}))

    def action_undo(self) -> None:
        with self._session.reporting():
            self._session.post(StartRun(self._client.writes.undo(self._run)))

    def action_export(self) -> None:
        run = self._run

        def lines(client: Client) -> Iterable[bytes]:
            return map(str.encode, client.history.export(run, self._session.complain))

        self._line.ask("File to export to", saver(self._session, lines), f"{run.id}.jsonl")


def asking(question: InputQuestion) -> str:
    """Marked as the program's words, so that they cannot pose as a question of ours."""
    last_line = question.prompt.strip().rpartition("\n")[2]
    return f"The program asks: {displayable(last_line[-200:]) or 'a line of input'}"


def saver(
    session: ConsoleSession, pieces: Callable[[Client], Iterable[bytes]]
) -> Callable[[str], None]:
    """Takes the name of a new file, and writes it privately in the background."""

    def save(name: str, client: Client) -> str:
        path = Path(name.strip()).expanduser()
        try:
            path.touch(mode=0o600, exist_ok=False)
            with path.open("wb") as file:
                file.writelines(pieces(client))
        except OSError as error:
            cause = f"cannot write {path}: {error.strerror}"
            raise UsageError(f"{cause}. Choose another name.") from error
        return f"Saved {path.resolve()}"

    return lambda name: session.in_background(lambda client: save(name, client), session.say)
