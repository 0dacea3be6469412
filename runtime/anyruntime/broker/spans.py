"""Spans and prints: records that the program declares, which reach nothing outside."""

from typing import Any

import msgspec

from anyruntime.broker.call import checked
from anyruntime.broker.context import CELL
from anyruntime.broker.cursor import Cursor
from anyruntime.broker.pipeline import Pipeline
from anyruntime.model import limits
from anyruntime.model.errors import EffectError
from anyruntime.model.values import Object, dumps, key_of
from anyruntime.store.records import UNCLOSED_SPAN


class _Begin(msgspec.Struct):
    name: str
    input: Any = {}
    kind: str | None = None

    def __post_init__(self) -> None:
        if len(self.name) + len(self.kind or "") > limits.NAME_CHARACTERS:
            raise ValueError(f"a span's name is at most {limits.NAME_CHARACTERS} characters")


class _Failure(msgspec.Struct):
    type: str
    message: str = ""

    def __post_init__(self) -> None:
        # Resume and replay tell the run's closing records from the program's by this type.
        if self.type == UNCLOSED_SPAN:
            raise ValueError(f"only the host ends a span as {UNCLOSED_SPAN}")


class _End(msgspec.Struct):
    ok: bool
    output: Any = None
    error: _Failure | None = None


class _Print(msgspec.Struct):
    text: str


class Spans:
    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline = pipeline
        self._context = pipeline.context
        self._journal = pipeline.context.journal
        self._begun = 0
        self._open_names: list[str] = []
        self._print_room = limits.PRINT_CHARACTERS

    def begin(self, payload: Any) -> Object:
        span = checked("span.begin", payload, _Begin)
        if len(self._open_names) >= limits.SPAN_DEPTH:
            raise EffectError("ValueError", f"spans nest at most {limits.SPAN_DEPTH:,} deep")
        key = key_of(span.name, span.input)
        written_mock = span.input.get("mock") if isinstance(span.input, dict) else None
        if cursor := self._pipeline.serving_cursor:
            reply = self._serve_begin(cursor, span, key, written_mock)
        else:
            reply = self._record_begin(span, key, written_mock)
        self._begun += 1
        self._open_names.append(span.name)
        return reply

    def _record_begin(self, span: _Begin, key: str, written_mock: Any) -> Object:
        mocks = self._pipeline.mocks
        mocks.enter(span.name, written_mock)
        reply: Object = {"span": f"s{self._begun + 1}"}
        meta: Object = {"t": self._context.elapsed_ms()}
        if span.kind:
            meta["kind"] = span.kind
        if mocked := mocks.answer_span(span.name, key):
            reply["mock"] = {"ok": not mocked.error, "output": mocked.output, "error": mocked.error}
            meta.update(mock=mocked.origin, answer=reply["mock"])
        envelope = self._context.envelope("span", phase="begin", name=span.name, key=key, meta=meta)
        envelope.update(parent=envelope.get("span"), span=reply["span"])
        self._journal.append(envelope, dumps(span.input), None)
        return reply

    def _serve_begin(self, cursor: Cursor, span: _Begin, key: str, written_mock: Any) -> Object:
        cursor.repeat_refusal("span.begin")
        row = cursor.take("begin", span.name, key, span.input, self._context.elapsed_ms())
        self._pipeline.mocks.reenter(span.name, key, written_mock)
        answer = {"mock": row.meta["answer"]} if "answer" in row.meta else {}
        return {"span": row.envelope["span"], **answer}

    def end(self, payload: Any) -> Object:
        span = checked("span.end", payload, _End)
        if not self._open_names:
            raise EffectError("no_open_span", "span.end has no span to end")
        name = self._open_names.pop()
        self._pipeline.mocks.leave()
        if cursor := self._pipeline.serving_cursor:
            return cursor.take("end", name, span.ok, None, self._context.elapsed_ms()).meta
        return self._close(span.ok, span.output, msgspec.to_builtins(span.error))

    def close_all(self) -> None:
        while self._journal.open_spans:
            self._close(False, None, {"type": UNCLOSED_SPAN, "message": "the run ended first"})

    def _close(self, ok: bool, output: Any, error: Object | None) -> Object:
        opened = self._journal.open_spans[-1]
        begin, now = opened.envelope, self._context.elapsed_ms()
        begin_meta, inside = begin.get("meta", {}), self._journal.totals.since(opened.totals)
        meta: Object = {
            "durMs": now - begin_meta.get("t", now),
            "effects": inside.effects,
            "mutations": inside.mutations,
            "t": now,
        }
        if "kind" in begin_meta:
            meta["kind"] = begin_meta["kind"]
        if "answer" in begin_meta:
            meta.update(mockedSpan=True, mock=begin_meta["mock"])
        envelope = {
            "kind": "span",
            "seq": 0,
            "phase": "end",
            "span": begin["span"],
            "name": begin["name"],
            "cell": CELL,
            "ok": ok,
            "error": error,
            "meta": meta,
        }
        self._journal.append(envelope, None, dumps(output))
        return meta

    def print(self, payload: Any) -> None:
        text = checked("print", payload, _Print).text
        if self._print_room < 0:
            return
        self._print_room -= len(text) + 1
        if self._print_room < 0:
            text = f"[past {limits.PRINT_CHARACTERS:,} printed characters; the rest is dropped]"
        if (cursor := self._pipeline.cursor) and cursor.printed():
            return
        envelope = self._context.envelope("print", meta={"t": self._context.elapsed_ms()})
        self._journal.append(envelope, None, dumps(text), defer=self._pipeline.is_serving)
        self._context.front_end.printed(text)
