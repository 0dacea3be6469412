"""A run as nested intervals, with attributes named as OpenTelemetry's conventions name them."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import msgspec

from anyruntime.analysis.exporting import snapshot
from anyruntime.model import limits
from anyruntime.model.record import Approval, Failure, Record, Usage
from anyruntime.model.runs import RunSummary
from anyruntime.model.values import Object, dumps, loads
from anyruntime.store import intents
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
            "anyconsole.run.open_intents": len(intents.open_intents(store, run.no)),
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
