"""Sending a run to an OpenTelemetry collector, as nested intervals named by its conventions."""

import hashlib
import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.metadata import version
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import msgspec

from anyruntime.analysis.exporting import snapshot
from anyruntime.hosts import origin_of
from anyruntime.model import limits
from anyruntime.model.errors import UsageError
from anyruntime.model.record import Approval, Failure, Record, Usage
from anyruntime.model.runs import RunSummary
from anyruntime.model.values import Object, dumps, loads
from anyruntime.store import ledger
from anyruntime.store.database import Store
from anyruntime.store.records import Records
from anyruntime.store.runs import header_of

BODY_CHARACTERS = 256 * 1024

_ROOT = "0"
_PROVIDERS = {
    "api.anthropic.com": "anthropic",
    "api.deepseek.com": "deepseek",
    "api.groq.com": "groq",
    "api.mistral.ai": "mistral_ai",
    "api.openai.com": "openai",
    "api.x.ai": "x_ai",
    "generativelanguage.googleapis.com": "gcp.gemini",
}
_MODEL_IN_PATH = re.compile(r"/models/([^/:?]+):")


class Interval(NamedTuple):
    """One OpenTelemetry span."""

    key: str
    parent: str | None
    name: str
    start_ns: int
    end_ns: int
    attributes: Object
    error_message: str | None


def intervals(store: Store, run: RunSummary, *, bodies: bool) -> Iterator[Interval]:
    """Without `bodies`, nothing that a program or a server wrote is included except names."""
    with snapshot(store):
        timeline = _Timeline(store, run, bodies)
        yield timeline.root()
        for row in timeline.records.rows():
            yield from timeline.of(row)


class _Timeline:
    """Turns one run's records into intervals."""

    def __init__(self, store: Store, run: RunSummary, bodies: bool) -> None:
        self.records = Records(store, run.no)
        self._run = run
        self._bodies = bodies
        self._last = self.records.last()
        self._end_ms = max(run.duration_ms, (self._last.meta.t or 0) if self._last else 0)

    def root(self) -> Interval:
        run, store = self._run, self.records.store
        closing = self._last if self._last and self._last.is_closing else None
        facts = {"id": run.id, "program": run.program, "status": run.status, "origin": run.origin}
        attributes = {
            **_prefixed("anyconsole.run", {**facts, "parent": run.parent}),
            **_prefixed("anyconsole.run", run.totals._asdict()),
            "anyconsole.run.open_intents": len(ledger.open_intents(store, run.no)),
        }
        if self._bodies:
            attributes["anyconsole.input"] = dumps(header_of(store, run)["run"].get("args"))
            attributes["anyconsole.output"] = closing and self.records.output_json(closing)
        error = closing.error if closing and run.status in ("error", "diverged") else None
        return self._interval(_ROOT, None, run.program, 0, self._end_ms, attributes, error)

    def of(self, row: Record) -> Iterator[Interval]:
        key, parent, now = str(row.seq), str(row.parent), row.meta.t or 0
        attributes: Object = {"anyconsole.seq": row.seq}
        if row.kind == "effect":
            yield from self._effect(row, attributes)
        elif row.kind == "begin":
            end = self.records.row(row.pair) if row.pair else None
            until = (end.meta.t or now + (end.meta.dur_ms or 0)) if end else self._end_ms
            attributes["anyconsole.span.kind"] = (end or row).meta.kind
            attributes |= self._payloads(row, end)
            error = end.error if end else None
            yield self._interval(key, parent, row.name, now, until, attributes, error)
        elif row.kind == "print" and self._bodies:
            attributes["anyconsole.text"] = loads(self.records.output_json(row) or "null")
            yield self._interval(key, parent, "print", now, now, attributes)

    def _effect(self, row: Record, attributes: Object) -> Iterator[Interval]:
        meta, key = row.meta, str(row.seq)
        is_served, approval = meta.mocked, meta.approval
        spent: float = 0 if is_served else meta.dur_ms or 0
        # anyrt keeps no times, only durations.
        end = meta.t or spent
        waited = (approval.waited_ms or 0) if approval and not is_served else 0
        start = max(0, end - spent - waited)
        named = ("class", "capability", "action", "outcome", "mocked", "assumed", "uncertain")
        facts = {"name": row.name, "write": row.is_write, "dry_run": meta.dry_run or None}
        written = msgspec.to_builtins(meta)
        attributes |= _prefixed("anyconsole.effect", facts | {n: written.get(n) for n in named})
        attributes |= self._payloads(row, row)
        name = meta.action or row.name
        if row.name.startswith("http."):
            attributes |= self._http(row)
        if meta.usage and not is_served:
            attributes |= _generation(meta.usage, attributes.get("server.address"))
            attributes["gen_ai.request.model"] = asked = self._asked_model(row)
            name = f"chat {asked or meta.usage.model or ''}".rstrip()
        decision = self._decision(approval) if approval else {}
        attributes |= decision
        yield self._interval(key, str(row.parent), name, start, end, attributes, row.error)
        if approval and approval.by == "user" and not is_served:
            yield self._interval(f"{key}/approval", key, "approval", start, end - spent, decision)

    def _asked_model(self, row: Record) -> str | None:
        request = row.edited or loads(self.records.input_json(row) or "null")
        if not isinstance(request, dict):
            return None
        body = request.get("json")
        with suppress(TypeError, ValueError, RecursionError):
            body = body or loads(request.get("body", ""))
        if isinstance(body, dict) and isinstance(model := body.get("model"), str):
            return model[: limits.NAME_CHARACTERS]
        found = _MODEL_IN_PATH.search(str(request.get("url")))
        return found[1] if found else None

    def _decision(self, approval: Approval) -> Object:
        shown = ("decision", "by", "rule", "via", "who", "at", *(["reason"] * self._bodies))
        fields = {name: getattr(approval, name) for name in shown}
        fields.update(edited=approval.edited is not None, waited_ms=approval.waited_ms)
        if self._bodies and approval.edited is not None:
            fields["sent"] = dumps(approval.edited)
        return _prefixed("anyconsole.approval", fields)

    def _http(self, row: Record) -> Object:
        attributes: Object = {"http.request.method": row.name.removeprefix("http.").upper()}
        match row.edited or loads(self.records.input_json(row) or "null"):
            case {"url": str(url)}:
                attributes |= _address(url, with_query=self._bodies)
        match row.brief_output:
            case {"status": int(status)} if 100 <= status <= 999 and not row.meta.assumed:
                attributes["http.response.status_code"] = status
                attributes["error.type"] = str(status) if status >= 400 else None
        return attributes

    def _payloads(self, first: Record, last: Record | None) -> Object:
        if not self._bodies:
            return {}
        output = last and self.records.output_json(last)
        return {"anyconsole.input": self.records.input_json(first), "anyconsole.output": output}

    def _interval(
        self,
        key: str,
        parent: str | None,
        name: str,
        start_ms: float,
        end_ms: float,
        attributes: Object,
        error: Failure | None = None,
    ) -> Interval:
        if error:
            attributes = {**attributes, "error.type": error.type}
        kept = {name: _clipped(value) for name, value in attributes.items() if value is not None}
        origin = int(self._run.started_at * 1e9)
        start, end = (origin + int(max(0, ms) * 1e6) for ms in (start_ms, max(start_ms, end_ms)))
        message = _clipped(error.message) if error and self._bodies else None
        return Interval(key, parent, name, start, end, kept, message)


def _prefixed(prefix: str, fields: Object) -> Object:
    return {f"{prefix}.{name}": value for name, value in fields.items()}


def _clipped(value: Any) -> Any:
    is_long = isinstance(value, str) and len(value) > BODY_CHARACTERS
    return value[:BODY_CHARACTERS] + "…" if is_long else value


def _address(url: str, *, with_query: bool) -> Object:
    try:
        parts = urlsplit(url)
        port = parts.port or {"http": 80, "https": 443}.get(parts.scheme)
    except ValueError:
        return {}
    query = parts.query if with_query else ""
    shown = parts._replace(netloc=parts.netloc.rpartition("@")[2], query=query, fragment="")
    return {"url.full": shown.geturl(), "server.address": parts.hostname, "server.port": port}


def _generation(usage: Usage, host: str | None) -> Object:
    read, written = usage.cache_read, usage.cache_write
    return {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": _PROVIDERS.get(host or "", host),
        "gen_ai.response.model": usage.model,
        "gen_ai.response.finish_reasons": [usage.stop] if usage.stop else None,
        # The convention counts cached tokens as input; `in` leaves them out.
        "gen_ai.usage.input_tokens": usage.tokens_in + read + written,
        "gen_ai.usage.output_tokens": usage.tokens_out,
        "gen_ai.usage.cache_read.input_tokens": read,
        "gen_ai.usage.cache_write.input_tokens": written,
        "anyconsole.cost_usd": usage.cost_usd,
    }


try:
    import requests
    from opentelemetry.context import Context
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse
    from opentelemetry.sdk.resources import Resource
    from opentelemetry.sdk.trace import ReadableSpan, SpanLimits, TracerProvider
    from opentelemetry.sdk.trace.export import SpanExportResult
    from opentelemetry.sdk.trace.id_generator import IdGenerator
    from opentelemetry.sdk.trace.sampling import ALWAYS_ON
    from opentelemetry.trace import (
        NonRecordingSpan,
        SpanContext,
        SpanKind,
        StatusCode,
        TraceFlags,
        Tracer,
        set_span_in_context,
    )
except ImportError as error:
    raise UsageError(
        "--otlp needs the OpenTelemetry SDK. Install anyconsole with its `otlp` extra: "
        "pip install 'anyconsole[otlp]'"
    ) from error

# Sent as they fill, since the SDK's batching processor drops spans once its queue is full.
_BATCH_SPANS = 512
_BATCH_CHARACTERS = limits.MIB


class SendFailed(Exception):
    """The collector did not take all of the run."""


class _Ids(IdGenerator):
    """The same run gets the same ids each time, so a collector can tell a second copy."""

    def __init__(self, run_id: str) -> None:
        self._run_id = run_id
        self.upcoming = ""

    def generate_trace_id(self) -> int:
        return int.from_bytes(hashlib.sha256(self._run_id.encode()).digest()[:16])

    def generate_span_id(self) -> int:
        return self.of(self.upcoming)

    def of(self, key: str) -> int:
        return int.from_bytes(hashlib.sha256(f"{self._run_id}/{key}".encode()).digest()[:8])


def send_run(store: Store, run: RunSummary, url: str, *, bodies: bool = False) -> int:
    """Returns the number of spans sent."""
    endpoint, sent = _endpoint(url), 0
    session = requests.Session()
    session.hooks["response"].append(_check_response)
    exporter = OTLPSpanExporter(endpoint, session=session)
    try:
        for batch in _batches(run, intervals(store, run, bodies=bodies)):
            with _complaints() as complaints:
                result = exporter.export(batch)
            if result is not SpanExportResult.SUCCESS:
                raise SendFailed(
                    f"the collector took {sent:,} spans, and then sending failed: "
                    + " ".join(dict.fromkeys(complaints[:1] + complaints[-1:]))
                )
            sent += len(batch)
    finally:
        exporter.shutdown()  # type: ignore[no-untyped-call]
    return sent


def _check_response(response: requests.Response, **options: object) -> None:
    """The exporter takes a redirect or a partial success for a success."""
    if 300 <= response.status_code < 400:
        raise SendFailed(f"it answered {response.status_code}; give the collector's own URL")
    if response.ok and response.headers.get("Content-Type") == "application/x-protobuf":
        partial = ExportTraceServiceResponse.FromString(response.content).partial_success
        if partial.rejected_spans:
            raise SendFailed(f"it rejected {partial.rejected_spans:,}. {partial.error_message}")


def _endpoint(url: str) -> str:
    if not url.startswith(("http://", "https://")) or not origin_of(url):
        raise UsageError("--otlp takes a collector's OTLP/HTTP URL, such as http://localhost:4318")
    parts = urlsplit(url)
    return url if parts.path.strip("/") else parts._replace(path="/v1/traces").geturl()


def _batches(run: RunSummary, timeline: Iterator[Interval]) -> Iterator[list[ReadableSpan]]:
    ids, release = _Ids(run.id), version("anyconsole")
    provider = TracerProvider(
        sampler=ALWAYS_ON,
        resource=Resource({"service.name": "anyconsole", "service.version": release}),
        id_generator=ids,
        span_limits=SpanLimits(max_span_attributes=128, max_span_attribute_length=SpanLimits.UNSET),
        shutdown_on_exit=False,
    )
    tracer = provider.get_tracer("anyconsole", release)
    batch: list[ReadableSpan] = []
    characters = 0
    for interval in timeline:
        if len(batch) >= _BATCH_SPANS or characters >= _BATCH_CHARACTERS:
            yield batch
            batch, characters = [], 0
        batch.append(_span(tracer, ids, interval))
        characters += sum(len(str(value)) for value in interval.attributes.values())
    yield batch


def _span(tracer: Tracer, ids: _Ids, interval: Interval) -> ReadableSpan:
    context = Context()
    if interval.parent is not None:
        flags = TraceFlags(TraceFlags.SAMPLED)
        parent = SpanContext(ids.generate_trace_id(), ids.of(interval.parent), False, flags)
        context = set_span_in_context(NonRecordingSpan(parent), context)
    ids.upcoming = interval.key
    kind = SpanKind.CLIENT if "server.address" in interval.attributes else SpanKind.INTERNAL
    span = tracer.start_span(
        interval.name, context, kind, interval.attributes, start_time=interval.start_ns
    )
    if not isinstance(span, ReadableSpan):
        raise UsageError("OTEL_SDK_DISABLED is set, so nothing can be sent. Unset it.")
    if "error.type" in interval.attributes:
        span.set_status(StatusCode.ERROR, interval.error_message)
    span.end(interval.end_ns)
    return span


@contextmanager
def _complaints() -> Iterator[list[str]]:
    """The exporter gives its reasons only to its log."""
    messages: list[str] = []

    class Collect(logging.Handler):
        """Keeps what the exporter logs, which is its only way to say why it failed."""

        def emit(self, record: logging.LogRecord) -> None:
            messages.append(record.getMessage())

    logger, handler = logging.getLogger("opentelemetry"), Collect(logging.WARNING)
    logger.addHandler(handler)
    try:
        yield messages
    finally:
        logger.removeHandler(handler)
