"""What the detail pane shows of a record, of a whole run, and of a call that waits."""

from collections.abc import Iterable, Iterator
from datetime import datetime
from functools import partial
from typing import Any

from anyconsole.ui.widgets.outline import Node, Nodes
from anyconsole.views import figures, labels, text_diffs, wording
from anyconsole.views.cards import Line, diff_lines
from anyconsole.views.receipt import receipt
from anyruntime.client import Client
from anyruntime.client.conversation import Utterance, conversation
from anyruntime.client.traces import Trace
from anyruntime.model.holds import PROMPTS, Hold
from anyruntime.model.record import Failure, Record
from anyruntime.model.runs import RunSummary
from anyruntime.model.values import Object

_LOADED_AT_ONCE = 512_000

_SURVEYED_AT_ONCE = 5_000
_GIST = 130
"""So much of an error leaves the receipt in sight on a small screen."""


class RecordDetails(Nodes):
    """Makes the outline of one record."""

    def of(self, trace: Trace, record: Record) -> Iterator[Node]:
        end = trace.at(record.pair) if record.kind == "begin" and record.pair else None
        yield from self._facts(record, end)
        if error := (end or record).error:
            yield from self.error(error)
        parts = [record, *([end] if end else [])]
        size = sum(part.input_bytes + part.output_bytes for part in parts)

        def contents() -> Iterable[Node]:
            whole = trace.as_json(record)
            if end:
                whole["output"] = trace.as_json(end).get("output")
            return self._contents(record, whole)

        if size > _LOADED_AT_ONCE:
            yield self.section("Contents", contents, figures.size(size), is_open=False)
        else:
            yield from contents()

    def error(self, error: Failure) -> Iterator[Node]:
        text = error.traceback or str(error)
        if error.differences:
            lines = list(text_diffs.divergence(error))
            yield self.section("Error", partial(self.toned, lines), value=text)
            return
        style = self.palette.held if error.type == "Parked" else self.palette.error
        yield self.section("Error", partial(self.text, text, style), value=text)

    def toned(self, lines: Iterable[Line]) -> Iterator[Node]:
        return (Node([(line.body, self.palette.tones[line.tone])], hang=2) for line in lines)

    def _facts(self, record: Record, end: Record | None) -> Iterator[Node]:
        meta, palette = (end or record).meta, self.palette
        if title := wording.title_on(record):
            yield self.fact("title", title.text, palette.strong)
        if record.kind == "effect":
            word = "write" if meta.effect_class == "mutate" else meta.effect_class
            traits = (word, meta.capability, meta.action)
            text = " · ".join(dict.fromkeys(str(trait) for trait in traits if trait))
            yield self.fact("call", text, palette.mutate if record.is_write else palette.read)
        elif end:
            yield self.fact("inside", " · ".join(figures.tally(end.totals.since(record.totals))))
        if meta.dur_ms is not None:
            at = f", ending {figures.duration(meta.t)} into the run" if meta.t is not None else ""
            yield self.fact("took", figures.duration(meta.dur_ms) + at)
        if approval := meta.approval:
            waited = approval.waited_ms
            after = f", after {figures.duration(waited)}" if waited else ""
            yield self.fact("gate", labels.approver(approval) + after)
        if usage := meta.usage:
            tokens = f"{usage.tokens_in:,} in, {usage.tokens_out:,} out"
            cached = f", {usage.cache_read:,} cached" if usage.cache_read else ""
            price = figures.dollars(usage.cost_usd)
            yield self.fact("model", f"{usage.model} · {tokens}{cached} · {price}")
        for applies, warning in (
            ((end or record).outcome == "unknown", "It may or may not have happened."),
            (meta.assumed, "Not sent here. The program was told that it had succeeded."),
            (meta.mocked, "Served from a record. Nothing was sent."),
        ):
            if applies:
                yield self.fact("note", warning, palette.tones["warning"])

    def _contents(self, record: Record, whole: Object) -> Iterator[Node]:
        input, output = whole.get("input"), whole.get("output")
        fields = input if isinstance(input, dict) else {}
        if edited := record.edited:
            yield self._value("Sent, as edited", edited)
        if record.kind == "print":
            yield from self.text(str(whole.get("text")))
        elif record.kind == "cell":
            yield self._value("Value", whole.get("value"))
        elif record.kind == "begin" and isinstance(fields.get("code"), str):
            yield self.section("Code", partial(self.code, fields["code"]), value=fields["code"])
            digest = output.get("digest", output) if isinstance(output, dict) else output
            if digest is not None:
                yield self._value("Result", digest)
        elif record.meta.capability == "llm.chat" and (talk := conversation(whole)):
            yield self._messages("New in this turn", talk.new, is_open=True)
            yield self._messages("Reply", talk.reply, is_open=True)
            yield self._messages("Earlier", talk.earlier, is_open=False)
            yield self._value("Raw", {"request": input, "response": output}, is_open=False)
        else:
            yield from self._call(record, input, output)

    def _call(self, record: Record, input: Any, output: Any) -> Iterator[Node]:
        match output:
            case {"status": int(status), "headers": dict(headers), "body": body}:
                yield self._value("Request", input)
                if download := output.get("download"):
                    body = {"download, not kept": download}
                yield self.section("Response", partial(self.body, body), str(status), value=body)
                yield self._value("Response headers", headers, is_open=False)
            case {"stdout": str(), "stderr": str()}:
                yield self._value("Command", input)
                for stream in ("stdout", "stderr"):
                    text = output[stream]
                    if text:
                        yield self.section(stream, partial(self.text, text), value=text)
                rest = {key: value for key, value in output.items() if not key.startswith("std")}
                yield self._value("Result", rest)
            case {"content": [{"type": "text", "text": str(text)}]} if record.name == "mcp.call":
                yield self._value("Input", input)
                yield self._value("Result", text)
                yield self._value("Raw", output, is_open=False)
            case {"source": str(source)} if record.is_source:
                path = str(output.get("path", ""))
                yield self.section("Source", partial(self.code, source), path, value=source)
            case _:
                if isinstance(diff := record.meta.diff, str):
                    yield self.section("Change", partial(self._diff, diff), value=diff)
                if input not in (None, {}):
                    yield self._value("Input", input, is_open=not diff)
                if output is not None:
                    yield self._value("Output", output)

    def _diff(self, diff: str) -> Iterator[Node]:
        return (
            Node([(line.body, self.palette.tones[line.tone])], value=diff)
            for line in diff_lines(diff)
        )

    def _value(self, title: str, value: Any, *, is_open: bool = True) -> Node:
        return self.section(title, partial(self.body, value), is_open=is_open, value=value)

    def _messages(self, title: str, messages: list[Utterance], *, is_open: bool) -> Node:
        def each() -> Iterator[Node]:
            for message in messages:
                text = partial(self.code if message.code else self.text, message.text)
                yield Node([(message.role, self.palette.strong)], text, is_open, message.text)

        return self.section(title, each, figures.counted(len(messages), "message"), is_open=is_open)


class SummaryPage(RecordDetails):
    """Makes the outline of a whole run, or of one of its records."""

    def of_run(self, client: Client, run: RunSummary) -> Iterator[Node]:
        trace, totals = client.traces.of(run), run.totals
        status = labels.run_state(run, client.holds.pending_runs().values())
        mark, style = self.palette.status(status)
        state = f"{mark} {status} · {figures.duration(run.elapsed_ms)}"
        tally = figures.run_tally(run, client.plans.count_sent(run))
        yield self.fact("status", " · ".join([state, *tally]), style)
        if run.parent:
            yield self.fact(run.origin, f"of {run.parent}")
        last = trace.last()
        closing = last if last and last.is_closing and not run.is_live else None
        error = closing.error if closing and run.status != "parked" else None
        if error:
            yield self.fact("error", labels.compact(wording.failure(error), _GIST), style)
        if error and error.sandbox:
            yield self.fact("needs", error.sandbox.needs, self.palette.held)
            yield self.fact("run it", error.sandbox.command, self.palette.held)
        is_small = totals.writes + totals.denied + totals.errors < _SURVEYED_AT_ONCE
        yield self.section("Receipt", lambda: self.lines(receipt(trace)), is_open=is_small)
        if error and (error.traceback or error.differences or len(str(error)) > _GIST):
            yield from self.error(error)
        if closing and closing.brief_output is not None:
            yield self.section(
                "Value",
                lambda: self.body(trace.as_json(closing)["value"]),
                is_open=closing.output_bytes < _SURVEYED_AT_ONCE,
            )
        if price := figures.cost(totals):
            is_small = totals.effects < _SURVEYED_AT_ONCE
            yield self.section("Cost by turn", partial(self._turns, trace), price, is_open=is_small)
        yield self.section("Started", partial(self._start, client, run), _when(run), is_open=False)

    def _turns(self, trace: Trace) -> Iterator[Node]:
        for number, turn in enumerate(trace.stats()["turns"], 1):
            tokens = f"{turn['in']:,} in · {turn['cacheRead']:,} cached · {turn['out']:,} out"
            yield self.fact(f"turn {number}", f"{figures.spent(turn['costUsd'])} · {tokens}")

    def _start(self, client: Client, run: RunSummary) -> Iterator[Node]:
        yield self.fact("id", run.id)
        yield from self.body({"args": client.runs.args(run)})


def _when(run: RunSummary) -> str:
    return f"{datetime.fromtimestamp(run.started_at):%Y-%m-%d %H:%M:%S}"


class HeldDetails(Nodes):
    """Makes the outline of a hold: what a rule could test, and the payload as it will be sent."""

    def of(self, hold: Hold) -> Iterator[Node]:
        question, facts, palette = hold.question, hold.question.facts, self.palette
        yield self.fact("held", wording.of_question(question), palette.held)
        traits = ("write" if facts.mutates else "read", facts.capability, facts.action)
        style = palette.mutate if facts.mutates else palette.read
        yield self.fact("call", " · ".join(dict.fromkeys(traits)), style)
        if question.reason not in PROMPTS:
            yield self.fact("gate", hold.note or "It asks first, and nothing has been sent.")
        if flags := {name: flag.value for name, flag in facts.flags.items() if flag.set}:
            yield self.section("Flags", partial(self.body, flags), "for rules", value=flags)
        yield self.section("Input", partial(self.body, question.input), value=question.input)
        if bound := facts.binding:
            yield self.section("Bound to", partial(self.body, bound), is_open=False, value=bound)
