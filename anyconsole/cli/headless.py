"""A run without the app: progress on stderr, and one line of result on stdout."""

import os
import sys
import time
from contextlib import suppress

from anyconsole import alerts
from anyconsole.cli.common import BuildProgress, print_json, tell
from anyconsole.display import displayable
from anyconsole.views import figures, labels, wording
from anyruntime.client import Client
from anyruntime.client.starts import OwnRun, Start
from anyruntime.client.system import has_input, on_termination
from anyruntime.model.facts import KeyForHost
from anyruntime.model.front_end import FrontEnd, InputQuestion, OnAsk
from anyruntime.model.holds import PROMPTS, Hold
from anyruntime.model.record import Failure, Record, SandboxAdvice
from anyruntime.model.result import Result
from anyruntime.model.runs import RunSummary
from anyruntime.model.titles import words_of


class Terminal(FrontEnd):
    """Tells the person, on stderr, what a headless run does."""

    def __init__(self, on_ask: OnAsk) -> None:
        super().__init__(on_ask)
        self.own: OwnRun | None = None
        self.can_alert = os.isatty(2)
        self.takes_input = on_ask == "wait"
        self._had_ctrl_c = False

    def _tell(self, text: str) -> None:
        try:
            tell(text)
        except OSError:
            # Or else flushing it at exit would fail too, and change the exit code.
            sys.stderr = None
            if self.own:
                self.own.interrupt("its output was closed")

    printed = notice = _tell

    def signalled(self, name: str) -> None:
        """End the run once the write under way has its answer. A second Ctrl-C does not wait."""
        assert self.own is not None
        self.own.interrupt(f"stopped by {name}", at_once=name == "SIGINT" and self._had_ctrl_c)
        if name == "SIGINT" and not self._had_ctrl_c and self.own.is_writing:
            # Not through sys.stderr, whose lock the interrupted code may hold.
            with suppress(OSError):
                os.write(2, b"Stopping as the write under way ends. Ctrl-C again cuts it off.\n")
        self._had_ctrl_c |= name == "SIGINT"

    def alert(self, text: str) -> None:
        with suppress(OSError):
            os.write(2, alerts.sequence(text).encode())

    def input_wanted(self, question: InputQuestion | None) -> None:
        if question and self.own and self.takes_input and not os.isatty(0):
            self._tell(f"waiting for input: anyconsole send {self.own.run.id} TEXT")

    def read_stdin(self) -> bytes | None:
        try:
            if not (has_input(0) or os.isatty(0)):
                # A moment's patience lets a pipe's last bytes and its end arrive in one record.
                time.sleep(0.05)
            return os.read(0, 2**20) if has_input(0) else None
        except OSError:
            return b""

    def held(self, hold: Hold) -> None:
        from anyconsole.views.cards import announce_hold

        question = hold.question
        # A key or a consent that is wanted has a notice of its own.
        if question.reason not in PROMPTS or isinstance(question.facts.subject, KeyForHost):
            self._tell(announce_hold(hold))

    def recorded(self, record: Record) -> None:
        input, meta = record.brief_input, record.meta
        label = str(wording.of_record(record))
        if _is_quiet(record):
            return
        if record.error:
            verdict = "unknown" if meta.uncertain else "failed"
            line = f"{verdict}: {label} ({wording.failure(record.error)})"
        elif record.name == "bao.status":
            if not (status := words_of("", input).subject):
                return
            line = f"status: {status}"
        elif record.outcome == "queued":
            line = f"queued: {label}"
        elif meta.dry_run or meta.mocked:
            line = f"not sent: {label}"
        else:
            done = " → ".join(filter(None, (label, labels.answer_of(record))))
            verdict = (meta.complaint and record.outcome) or "write"
            approver = labels.approver(record.approval)
            line = f"{verdict}: {done}" + (f" ({approver})" if approver else "")
        self._tell(displayable(line))


def _is_quiet(record: Record) -> bool:
    """Upkeep that is no news. If a failed import ends the run, the run's own error says so."""
    if record.name == "oauth.refresh":
        return not record.error
    return record.is_upkeep and bool(record.error) and not record.is_refused


def run_headless(client: Client, start: Start, on_ask: OnAsk) -> Result:
    terminal = Terminal(on_ask)
    with BuildProgress() as progress:
        terminal.own = own = client.starts.claim(start, terminal, progress.show)
    with on_termination(terminal.signalled):
        own.begin()
        result = own.wait()
    is_parked_chat = result.status == "parked" and labels.is_chat(own.run)
    if is_parked_chat and (said := _last_words(client, own.run)):
        terminal.notice(said)
    if result.error:
        terminal.notice(epilogue(result, own))
    if advice := about_plan(client, own.start, result):
        terminal.notice(advice)
    try:
        print_json(result.as_json())
    except OSError:
        sys.stdout = None
    return result


def about_plan(client: Client, start: Start, result: Result) -> str | None:
    """Say what a run has left to review, or what it has sent of a queue."""
    if start.options.queued_by and result.status == "ok":
        sent = figures.counted(len(result.value["sent"]), "queued write")
        return f"Sent {sent}." if result.value["sent"] else "Nothing was left to send."
    if not (result.queued or start.options.dry_run):
        return None
    run = client.runs.get(result.run_id)
    if result.queued:
        count = client.traces.of(run).count_queued()
        return wording.of_queue(run, count) if count else None
    if not client.plans.exists(run):
        return None
    advice = f"Review and make these writes with: anyconsole apply {run.id}"
    if result.status == "ok":
        return advice
    return f"The dry run did not finish, so its plan is partial. {advice}"


def _last_words(client: Client, run: RunSummary) -> str:
    """A chat that waits for another message has no value yet to carry its reply."""
    trace = client.traces.of(run)
    if message := trace.last_span("chat.message"):
        match trace.as_json(message).get("input"):
            case {"role": "assistant" | "notice", "text": str(text)}:
                return text
    return ""


def epilogue(result: Result, own: OwnRun) -> str:
    """What went wrong or was left undone, and what to do next."""
    error = result.error or {}
    # A chat's frames are those of bundled code, which its user did not write.
    traceback = "" if labels.is_chat(own.run) else error.get("traceback") or ""
    text = traceback.rstrip() or labels.error_text(error)
    if error.get("differences"):
        failure = Failure(error["type"], error["message"], differences=error["differences"])
        from anyconsole.views.text_diffs import divergence

        text = "\n".join(line.body for line in divergence(failure))
    if advice := error.get("sandbox"):
        text += f"\n{SandboxAdvice(**advice)}"
    options, mode = own.start.options, own.start.mode
    can_resume = mode != "replay" and not (options.dry_run or options.demo)
    if can_resume and own.run.abilities.can_resume and result.status in ("parked", "interrupted"):
        text += f"\nGo on with: anyconsole resume {result.run_id}"
    return text
