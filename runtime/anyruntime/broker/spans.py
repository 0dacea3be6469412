"""Spans and prints: records that the program declares, which reach nothing outside."""

from typing import Any

import msgspec

from anyruntime.broker.pipeline import Pipeline
from anyruntime.call import checked
from anyruntime.model import limits
from anyruntime.model.errors import EffectError
from anyruntime.model.record import UNCLOSED_SPAN, Failure, Meta, MockTally, Record, SpanAnswer
from anyruntime.model.runs import prompt_in
from anyruntime.model.values import Object, dumps, key_of, loads
from anyruntime.store import runs


class _Begin(msgspec.Struct):
    """The payload of `span.begin`."""

    name: str
    input: Any = {}
    kind: str | None = None
    label: str | None = None

    def __post_init__(self) -> None:
        if len(self.name) + len(self.kind or "") > limits.NAME_CHARACTERS:
            raise ValueError(f"a span's name is at most {limits.NAME_CHARACTERS} characters")
        self.label = self.label and self.label[: limits.NAME_CHARACTERS]


class _Failure(msgspec.Struct):
    """Why a span failed, as its program says."""

    type: str
    message: str = ""

    def __post_init__(self) -> None:
        # Resume and replay tell the run's closing records from the program's by this type.
        if self.type == UNCLOSED_SPAN:
            raise ValueError(f"only the host ends a span as {UNCLOSED_SPAN}")


class _End(msgspec.Struct):
    """The payload of `span.end`."""

    ok: bool
    output: Any = None
    error: _Failure | None = None


class _Print(msgspec.Struct):
    """The payload of `print`."""

    text: str


class Spans:
    """Records the spans and prints of a run, or has the cursor serve them."""

    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline = pipeline
        self._journal = pipeline.journal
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
            cursor.repeat_refusal("span.begin")
            record = cursor.take("begin", span.name, key, span.input, self._pipeline.elapsed_ms())
            self._pipeline.mocks.reenter(span.name, key, written_mock)
        else:
            record = self._record_begin(span, key, written_mock)
        self._begun += 1
        self._open_names.append(span.name)
        return {"span": record.span} | ({"mock": record.meta.answer} if record.meta.answer else {})

    def _record_begin(self, span: _Begin, key: str, written_mock: Any) -> Record:
        mocks = self._pipeline.mocks
        mocks.enter(span.name, written_mock)
        meta = Meta(t=self._pipeline.elapsed_ms(), kind=span.kind or None, label=span.label or None)
        if mocked := mocks.answer_span(span.name, key):
            meta.mock = mocked.origin
            meta.answer = SpanAnswer(not mocked.error, mocked.output, mocked.error)
        record = Record(kind="begin", name=span.name, key=key, meta=meta)
        record.span, record.input_json = f"s{self._begun + 1}", dumps(span.input)
        self._journal.append(record)
        if not self._open_names and (prompt := prompt_in(span.name, span.input)):
            runs.name_after(
                self._journal.store,
                self._journal.run_no,
                self._pipeline.scrubber.for_record.text(prompt),
            )
        return record

    def end(self, payload: Any) -> object:
        span = checked("span.end", payload, _End)
        if not self._open_names:
            raise EffectError("no_open_span", "span.end has no span to end")
        name = self._open_names.pop()
        filtered = self._pipeline.mocks.leave()
        if cursor := self._pipeline.serving_cursor:
            record = cursor.take("end", name, span.ok, None, self._pipeline.elapsed_ms())
            return loads(record.envelope_json).get("meta") or {}
        error = Failure(span.error.type, span.error.message) if span.error else None
        return self._close(span.ok, span.output, error, filtered)

    def close_all(self) -> None:
        while self._journal.open_spans:
            self._close(False, None, Failure(UNCLOSED_SPAN, "the run ended first"))

    def _close(
        self, ok: bool, output: Any, error: Failure | None, filtered: MockTally | None = None
    ) -> Meta:
        begin, now = self._journal.open_spans[-1], self._pipeline.elapsed_ms()
        inside = self._journal.totals.since(begin.totals)
        meta = Meta(t=now, kind=begin.meta.kind, effects=inside.effects, mutations=inside.mutations)
        meta.dur_ms = 0 if begin.meta.t is None else now - begin.meta.t
        meta.label, meta.mock_filter = begin.meta.label, filtered
        if begin.meta.answer:
            meta.mocked_span, meta.mock = True, begin.meta.mock
        end = Record(kind="end", name=begin.name, ok=ok, error=error, meta=meta)
        end.output_json = dumps(output)
        self._journal.append(end)
        return meta

    def print(self, payload: Any) -> None:
        text, pipeline = checked("print", payload, _Print).text, self._pipeline
        if self._print_room < 0:
            return
        self._print_room -= len(text) + 1
        if self._print_room < 0:
            text = f"[past {limits.PRINT_CHARACTERS:,} printed characters; the rest is dropped]"
        if pipeline.cursor and pipeline.cursor.printed():
            return
        text = pipeline.scrubber.text(text)
        record = Record(kind="print", output_json=dumps(text), meta=Meta(t=pipeline.elapsed_ms()))
        self._journal.append(record, defer=pipeline.serving_cursor is not None)
        pipeline.front_end.printed(text)
