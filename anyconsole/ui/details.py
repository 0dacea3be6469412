"""What the detail pane shows of a record, fitted to its kind."""

from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

from anyconsole.ui.widgets.nodes import Nodes
from anyconsole.ui.widgets.outline import Node
from anyconsole.views import figures, labels, text_diffs, wording
from anyconsole.views.cards import Line, diff_lines
from anyruntime.client.conversation import Message, conversation
from anyruntime.client.traces import Trace
from anyruntime.model.record import Failure, Record
from anyruntime.model.values import Object

_LOADED_AT_ONCE = 512_000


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
            yield self.fact("write", title.text, palette.strong)
        if record.kind == "effect":
            traits = (meta.effect_class, meta.capability, meta.action)
            text = " · ".join(dict.fromkeys(str(trait) for trait in traits if trait))
            yield self.fact("effect", text, palette.mutate if record.is_write else palette.read)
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
            case {"source": str(source)} if record.name == "module.resolve":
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

    def _messages(self, title: str, messages: list[Message], *, is_open: bool) -> Node:
        def each() -> Iterator[Node]:
            for message in messages:
                text = partial(self.code if message.code else self.text, message.text)
                yield Node([(message.role, self.palette.strong)], text, is_open, message.text)

        return self.section(title, each, figures.counted(len(messages), "message"), is_open=is_open)
