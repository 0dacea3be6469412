"""`http.get` and its siblings: sending, reading what became of a write, and following redirects.

`tool.run` shares their way past the gate. Each redirect is a call of its own, with its own record.
"""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple, TypeVar
from urllib.parse import parse_qsl, urljoin

import httpx

from anyruntime.auth.stand_ins import PREFIX
from anyruntime.call import QUEUED, Call, Context, Effect, NextCall, Trail
from anyruntime.effects import DECLARED
from anyruntime.effects.http import protocols, tries
from anyruntime.effects.http.credentials import Attachment, Credentials, UnboundKeys
from anyruntime.effects.http.model_routes import UNREAD_REPLY, may_be_billed, usage_in
from anyruntime.effects.http.request import OutgoingRequest, Payload, behind_masks, mask
from anyruntime.effects.http.routes import READ_METHODS, classify
from anyruntime.effects.http.transport import Receiver, Transport
from anyruntime.environment import Environment
from anyruntime.hosts import origin_of
from anyruntime.model import limits
from anyruntime.model.errors import EffectError
from anyruntime.model.facts import MODEL_REPLY, Facts
from anyruntime.model.masks import MASK
from anyruntime.model.outcome import outcome_of_output
from anyruntime.model.record import Outcome, Record
from anyruntime.model.values import Object, dumps, is_blob_ref, parse
from anyruntime.model.writes import shortened
from anyruntime.store.blobs import BlobStore

P = TypeVar("P")

_MAY_HAVE_LEFT = ("URLError", "response_too_large", "outcome_unknown")

_DEFAULT_HOPS = 5
_MOST_HOPS = 30
# Any other header might be a secret that was meant for the first server alone.
_PORTABLE_HEADERS = ("accept", "accept-language", "content-type", "range", "user-agent")


class Answer(NamedTuple):
    """A response, as its status and its service's catalog have it."""

    outcome: Outcome
    is_token_dead: bool
    complaint: str | None = None


class Answers:
    """Reads responses by the failures that their catalogs declare. Safe on any thread."""

    def __init__(self, environment: Environment, blobs: BlobStore) -> None:
        self._environment = environment
        self._blobs = blobs

    def read(self, call: Call[Any], request: OutgoingRequest, output: Object) -> Answer:
        status = output["status"]
        by_status = Answer(outcome_of_output(output), is_token_dead=status == 401)
        declared = self._environment.catalogs.failures(
            request.url, is_graphql=bool(call.facts.request and call.facts.request.is_graphql)
        )
        possible = [failure for failure in declared if failure.covers(status)]
        body = document_in(output, self._blobs, limits.TEXT_RESPONSE_BYTES) if possible else None
        failure = next((failure for failure in possible if failure.fits(body)), None)
        if failure is None or 300 <= status < 400:
            return by_status
        # A gateway can answer for a server that did the work, and may borrow its way of speaking.
        stays_unknown = by_status.outcome == "unknown" and status not in failure.status
        words = shortened(self._environment.scrubber.text(failure.reason_in(body)))
        return Answer(
            "unknown" if stays_unknown else failure.outcome,
            by_status.is_token_dead or failure.dead_token,
            words or ("error" if status < 300 else None),
        )


def document_in(output: Object, blobs: BlobStore, most_bytes: int) -> Any:
    """The JSON in a response, whether it was kept as text or as a Blob. None if there is none."""
    body = output["body"]
    try:
        if isinstance(body, str):
            return parse(body.removeprefix("\ufeff"))
        if body["bytes"] > most_bytes:
            return None
        return parse(blobs.path(body["__blob"]).read_text("utf-8-sig"))
    except ValueError:
        return None


class Prepared(NamedTuple):
    """A request that has passed the gate, with its credential at hand."""

    request: OutgoingRequest
    attachment: Attachment


def connections(context: Context) -> Transport:
    transport = Transport(context.blobs, context.scrubber, context.stop, context.partial_outputs)
    context.closing.callback(transport.close)
    return transport


def _fields_sent(payload: Object) -> Object:
    """What a request's body says, as the fields of an object. A service answers with most."""
    sent = payload.get("json")
    if sent is None and isinstance(sent := payload.get("body"), str):
        try:
            sent = parse(sent)
        except ValueError:
            with suppress(ValueError):
                sent = dict(parse_qsl(sent, keep_blank_values=True, strict_parsing=True))
    if sent is None or is_blob_ref(sent):
        return {}
    return sent if isinstance(sent, dict) else {"sent": sent}


class SendsRequest(Effect[P]):
    """An effect that comes to one request. It fetches the credential before the intent, and
    sends the request after."""

    can_queue = True
    concurrent = True
    redirects = True

    def waits_to_prepare(self, call: Call[P]) -> bool:
        return bool(call.facts.binding.account)

    def attach_credential(self, call: Call[P], context: Context, request: OutgoingRequest) -> None:
        call.attached = Prepared(request, context.shared(Credentials).attach(call, request))

    def recall_credential(self, call: Call[P], context: Context, request: OutgoingRequest) -> None:
        was_sent = call.error is None or call.error.type in _MAY_HAVE_LEFT
        for ref in filter(None, request.account.split(", ")):
            context.shared(Credentials).recall(ref, was_sent=was_sent)

    def run(self, call: Call[P], context: Context) -> Object:
        return self.send(call, context, None)

    def send(self, call: Call[P], context: Context, receiver: Receiver | None) -> Object:
        """Send the request. A `receiver` gets the response as it arrives."""
        request, attachment = call.attached
        transport = context.shared(connections)
        # Set first, since a run may record a call that it has stopped waiting for.
        if call.facts.is_billed:
            call.meta.usage = UNREAD_REPLY
        try:
            output = transport.exchange(
                request, attachment.headers, attachment.url, receiver, attachment.body
            )
        except EffectError as error:
            if not may_be_billed(request, error):
                call.meta.usage = None
            raise
        if call.facts.is_billed:
            call.meta.usage = usage_in(request, output, context.blobs)
        answer = Answers(context.environment, context.blobs).read(call, request, output)
        call.meta.outcome = answer.outcome if call.is_write else None
        call.meta.complaint = answer.complaint
        if answer.is_token_dead:
            attachment.rejected()
        return output

    def outcome(self, call: Call[P]) -> Outcome:
        """`run` has noted it, unless the response came from somewhere else."""
        return call.meta.outcome or outcome_of_output(call.output)

    def assumed(self, call: Call[P]) -> Object:
        headers, request = {"content-type": "application/json"}, call.facts.request
        return {"status": 202, "headers": headers, "url": request and request.url, "body": "{}"}

    def queued(self, call: Call[P]) -> Object:
        sent = _fields_sent(call.facts.binding.request or call.shown)
        return self.assumed(call) | {"body": dumps({"ok": True, **sent, "anyconsole": QUEUED})}

    def trail(self, payload: Any, output: Any) -> Trail:
        return _trail(payload, output)

    def private_read(self, call: Call[P], record: Record, run_id: str) -> str | None:
        """What anyone could fetch is not private. A mask hides a secret of the program's own."""
        names_key = isinstance(call.sent, dict) and call.sent.get("credential")
        if not (call.facts.binding.account or names_key or call.shown != call.sent):
            return None
        return MODEL_REPLY if call.facts.is_model_call else "a response to a credential"


class HttpMethod(SendsRequest[Payload]):
    """The effect of one HTTP method, whichever it is."""

    payload = Payload
    flags = ("method", "host", "path")
    incidental = (*Effect.incidental, "headers", "redirects", "response", "stream", "timed")

    def __init__(self, method: str) -> None:
        self.method, self.name = method, f"http.{method.lower()}"
        self.mutates = method not in READ_METHODS
        super().__init__()

    def describe(self, environment: Environment, payload: Payload) -> Facts:
        return classify(environment, payload.as_request(self.method))

    def masked(self, payload: Object) -> Object:
        return mask(payload)

    def behind_masks(self, payload: Object) -> Object:
        return behind_masks(payload)

    def why_not_queued(self, call: Call[Payload]) -> str | None:
        request = call.payload.as_request(self.method)
        if protocols.MCP_SESSION in request.header_values:
            return "it belongs to an MCP session, which ends with the run"
        if place := request.place_of_own_secret():
            return (
                f"{place} holds a secret, which is never stored. Bind that to a credential in "
                "config.toml, so that the request carries a stand-in"
            )
        if request.has_login_cookie:
            return "it carries a cookie that may be a login, which is never stored"
        return None

    def to_send_later(self, payload: Object) -> Object:
        """The library that would have followed a redirect is gone by then."""
        return payload | {"redirects": _DEFAULT_HOPS} if payload.get("verbatim") else payload

    def without_noise(self, payload: Object, blobs: BlobStore) -> Object:
        return tries.without_boundaries(payload, blobs)

    def repeat_key(self, masked_input: Any, blobs: BlobStore) -> str:
        if isinstance(masked_input, dict):
            masked_input = tries.without_marks_of_one_try(masked_input)
        return self.signature(masked_input, blobs)

    def first_question(self, call: Call[Payload], context: Context) -> Callable[[], None] | None:
        if not (context.environment.options.sandbox and call.facts.binding.account):
            return None
        if context.environment.options.queue and call.is_write:
            return None  # Its review shows the key and the host. If it is sent now, `prepare` asks.
        unbound = context.shared(UnboundKeys)
        questions = unbound.open_questions(call.payload.as_request(self.method))
        return partial(unbound.settle, call, questions[0]) if questions else None

    def prepare(self, call: Call[Payload], context: Context) -> None:
        self.attach_credential(call, context, call.payload.as_request(self.method))

    def recall(self, call: Call[Payload], context: Context) -> None:
        # Parsing every request again would slow a long resume for nothing.
        sent = call.payload
        named = f"{sent.url} {sent.params} {sent.headers}"
        if sent.credential or PREFIX in named or "basic " in named.lower():
            self.recall_credential(call, context, OutgoingRequest(self.method, sent))

    def send(self, call: Call[Payload], context: Context, receiver: Receiver | None) -> Object:
        output = super().send(call, context, receiver)
        write = call.is_write and protocols.write_in(call.attached.request, context.blobs)
        if write and (failure := write.failure_in(output)):
            call.meta.outcome = failure[0]
            call.meta.complaint = shortened(context.scrubber.text(failure[1]))
        return output

    def follow(self, payload: Object, output: Any) -> NextCall | None:
        return _next_hop(self.name, payload, output)


def _location(output: Any) -> str | None:
    match output:
        case {
            "status": 301 | 302 | 303 | 307 | 308,
            "headers": {"location": str(location)},
            "url": str(origin),
        }:
            with suppress(ValueError):
                return urljoin(origin, location)
    return None


def _trail(payload: Any, output: Any) -> Trail:
    # Of a request that failed, only the payload has the address.
    urls = (each.get("url") for each in (output, payload) if isinstance(each, dict))
    return Trail(partial(_address, next(urls, None)), _address(_location(output)))


def _address(url: Any) -> str | None:
    try:
        return str(httpx.URL(url).copy_with(fragment=None, userinfo=b"")) if url else None
    except (httpx.InvalidURL, TypeError, ValueError):
        return None


def _next_hop(name: str, payload: Object, output: Any) -> NextCall | None:
    """Depends on the record alone, so that a replay takes the same hops."""
    if (url := _location(output)) is None:
        return None
    status, origin = output["status"], output["url"]
    has_credential = payload.get("credential") is not None
    hops = payload.get("redirects")
    if not isinstance(hops, int):
        hops = 0 if has_credential else _DEFAULT_HOPS
    is_same_origin = origin_of(url) == origin_of(origin)
    if hops <= 0 or not url.lower().startswith(("http://", "https://")):
        return None
    if has_credential and not is_same_origin:
        return None
    hop = {**payload, "url": url, "redirects": min(hops, _MOST_HOPS) - 1}
    hop.pop("params", None)
    headers = payload["headers"] if isinstance(payload.get("headers"), dict) else {}
    if not is_same_origin:
        portable = (key for key in headers if key.lower() in _PORTABLE_HEADERS)
        headers = {key: headers[key] for key in portable if PREFIX not in str(headers[key])}
    if status <= 303 and name not in ("http.get", "http.head"):
        name = "http.get"
        hop = {key: value for key, value in hop.items() if key not in ("json", "body", "parts")}
        headers = {key: value for key, value in headers.items() if key.lower() != "content-type"}
    if "headers" in hop:
        hop["headers"] = headers
    # Or else any server could have a key sent along, to a page of its choice at the key's host.
    takes_key_away = PREFIX in url and not is_same_origin
    if takes_key_away or (MASK in url and MASK not in str(payload.get("url"))):
        message = "the server redirected to an address that holds a secret, which is not followed"
        return NextCall(name, hop, EffectError("URLError", message))
    return NextCall(name, hop)


for _effect in map(HttpMethod, ("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE")):
    DECLARED[_effect.name] = _effect
