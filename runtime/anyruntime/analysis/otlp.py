"""Sending a recorded run to an OpenTelemetry collector, as one trace."""

import hashlib
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from urllib.parse import urlsplit

from anyruntime.analysis.timeline import Interval, intervals
from anyruntime.hosts import origin_of
from anyruntime.model import limits
from anyruntime.model.errors import UsageError
from anyruntime.model.runs import RunSummary
from anyruntime.store.database import Store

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
