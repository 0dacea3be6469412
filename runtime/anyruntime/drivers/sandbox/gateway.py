"""Takes what arrives from a sandbox through the pipeline, and answers whoever sent it.

A client may give up on a request that is held, and ask again. The call stays open for a while, and
the retry takes it over: so there is one card, and the request is sent once, while a client waits.
"""

import itertools
import math
import queue
import re
import socket
import time
from collections.abc import Callable, Hashable, Iterable
from contextlib import ExitStack, suppress
from functools import partial
from typing import Any, Generic, TypeVar

import h11
from msgspec.structs import replace

from anyruntime.auth.stand_ins import NO_REF, UNBOUND, Found, stand_ins_in
from anyruntime.broker.pipeline import CUT, Pipeline
from anyruntime.call import Call
from anyruntime.drivers.call_loop import Caller, CallLoop
from anyruntime.drivers.sandbox.proxy import NO_UPGRADE, TOO_LARGE, Incoming, IncomingRequest
from anyruntime.drivers.sandbox.reach import OUT_OF_REACH, Reach, named
from anyruntime.effects import find_effect
from anyruntime.effects.http import protocols
from anyruntime.effects.http.decoding import exact_text_of
from anyruntime.effects.http.model_routes import route_of
from anyruntime.effects.http.request import Payload, parts_in
from anyruntime.effects.http.sockets import Flight
from anyruntime.effects.http.transport import ResponseHead
from anyruntime.effects.http.verbs import HttpMethod, connections
from anyruntime.effects.net import NetConnect
from anyruntime.environment import Environment
from anyruntime.gate.rules import Condition, Rule
from anyruntime.model import limits
from anyruntime.model.errors import EffectError, Halt, UsageError
from anyruntime.model.facts import Facts
from anyruntime.model.record import Failure
from anyruntime.model.values import Object, dumps, is_blob_ref

C = TypeVar("C", bound=Incoming)
Step = Callable[[], object]

RETRY_SECONDS = 30
"""How long a hold, or an answer that nobody heard, waits for the client that left to ask again."""
_LAST_WRITES_SECONDS = 10
"""How long the writes that are on their way when the command ends get to finish."""
_LOOK_SECONDS = 0.2
_MOST_NOTICES = 100
_TOO_MANY = "too_many_calls"
# Clients retry a 5xx by themselves, so a refusal must not look like one.
_STATUS_OF = {"URLError": 502, CUT: 502, NO_UPGRADE: 426, TOO_LARGE: 413}
_NOTICED = (OUT_OF_REACH, NO_UPGRADE, TOO_LARGE, _TOO_MANY, "key_in_data")
# Libraries number, date and sign each try in headers like these.
_OF_ONE_TRY = re.compile(
    r"([^:]*-)?(retry|retries|attempts?|request|invocation|correlation|trace\w*|baggage|b3|date"
    r"|(request|correlation|invocation)_?id"
    r"|span|datadog|time(out|stamp)|idempotency|nonce|signature)(-[^:]*)?: .*"
    r"|authorization: .*signature.*|content-type: multipart/.*"
)
# Clients take these for the end of a model's stream, and do not wait for the end of the body.
_LAST_EVENT = re.compile(
    rb"^(data: ?\[DONE]|event: ?(message_stop|response\.(completed|failed|incomplete)))", re.M
)
_PACKAGE_MANAGER = re.compile(r"(pip|uv|poetry|npm|pnpm|yarn|bun|cargo|conda|git)[/ ]", re.I)


class _EndMcpSession(HttpMethod):
    """The DELETE of a session that this very address opened in this run. It changes nothing."""

    def describe(self, environment: Environment, payload: Payload) -> Facts:
        facts = super().describe(environment, payload)
        is_plain = facts.action == self.name and facts.parsed and not facts.also
        return replace(facts, mutates=not is_plain)


class Gateway:
    """The open calls of one sandbox. `request`, `tunnel` and `notice` are for any thread."""

    def __init__(self, pipeline: Pipeline, loop: CallLoop, reach: Reach) -> None:
        self.pipeline, self.loop, self.reach = pipeline, loop, reach
        self.context = pipeline.context
        self._tickets: dict[_Ticket[Any], None] = {}
        self._steps: set[queue.SimpleQueue[Step | None]] = set()
        self.unflushed: set[_TunnelTicket] = set()
        """Tunnels that may still have something of their client's to pass on."""
        self._noticed: set[str] = set()
        self._mcp_sessions: set[tuple[str, str]] = set()
        self._wait: ExitStack | None = None
        self._is_looking = self._is_closed = False
        self._ending: tuple[float, Step] | None = None

    def request(self, incoming: IncomingRequest, refusal: EffectError | None = None) -> None:
        method = incoming.method.upper()
        effect = find_effect(f"http.{method.lower()}")
        payload: Object = {"url": incoming.url, "headers": incoming.headers}
        try:
            if not refusal:
                payload |= self._body_of(incoming)
        except EffectError as error:
            refusal = error
        except UsageError as error:
            refusal = EffectError("not_stored", str(error))
        if method == "DELETE" and self._session_of(incoming) in self._mcp_sessions:
            effect = effect if payload.get("body") or "parts" in payload else _EndMcpSession(method)
        call = self.loop.new_call(effect, payload | {"verbatim": True, "redirects": 0})
        call.flaw = refusal
        self._serve(_RequestTicket(self, call, incoming))

    def tunnel(self, incoming: Incoming, refusal: EffectError | None = None) -> None:
        payload = {"host": incoming.host, "port": incoming.port}
        call = self.loop.new_call(find_effect(NetConnect.name), payload)
        call.flaw = refusal
        self._serve(_TunnelTicket(self, call, incoming))

    def notice(self, text: str) -> None:
        self.loop.post(partial(self.say_once, text))

    @property
    def has_said_anything(self) -> bool:
        return bool(self._noticed)

    def say_once(self, text: str) -> None:
        if text not in self._noticed and len(self._noticed) < _MOST_NOTICES:
            self._noticed.add(text)
            self.context.front_end.notice(f"{self.context.scrubber.text(text)}.")

    def _body_of(self, incoming: IncomingRequest) -> Object:
        """Text stays in the payload, where cards and rules read it. Anything else is a Blob."""
        pieces, start = incoming.body(), bytearray()
        content_type = incoming.values.get("content-type", "")
        for piece in pieces:
            start += piece
            if len(start) > limits.TEXT_RESPONSE_BYTES:
                return {"body": self._blob(itertools.chain([bytes(start)], pieces), content_type)}
        if parts := parts_in(bytes(start), content_type):
            return {"parts": [{"head": head, "body": self._kept(it, "")} for head, it in parts]}
        has_body = start or "content-length" in incoming.values
        return {"body": self._kept(bytes(start), content_type)} if has_body else {}

    def _kept(self, data: bytes, content_type: str) -> str | Object:
        text = exact_text_of(data)
        return self._blob([data], content_type) if text is None else text

    def _blob(self, pieces: Iterable[bytes], content_type: str) -> Object:
        # A Blob is stored as it is sent, so a key in it could not be kept off the record.
        checked = self.context.scrubber.stream(pieces, _no_key)
        mime = content_type.partition(";")[0] or "application/octet-stream"
        return self.context.blobs.put(checked, mime)

    def _session_of(self, incoming: IncomingRequest) -> tuple[str, str]:
        return incoming.url, incoming.values.get(protocols.MCP_SESSION, "")

    def note_response(self, incoming: IncomingRequest, head: ResponseHead) -> None:
        for name, value in head.headers:
            if name.lower() == protocols.MCP_SESSION and value:
                self._mcp_sessions.add((incoming.url, value))

    def _serve(self, ticket: "_Ticket[Any]") -> None:
        """On the connection's thread: do what the run's thread asks, until it asks no more."""
        steps = ticket.steps
        self.loop.do_soon(partial(self._arrive, ticket))
        self._steps.add(steps)
        try:
            while not self._is_closed and (step := steps.get()):
                step()
        finally:
            self._steps.discard(steps)

    def count_served(self) -> int:
        return len(self._steps)

    def _arrive(self, ticket: "_Ticket[Any]") -> None:
        earlier = (each for each in self._tickets if each.is_retried_by(ticket))
        if retried := next(earlier, None):
            retried.pass_to(ticket)
        else:
            self._tickets[ticket] = None
            ticket.submit()
        self._look_soon()

    def forget(self, ticket: "_Ticket[Any]") -> None:
        self._tickets.pop(ticket, None)

    def _look_soon(self) -> None:
        if (self._tickets or self._wait or self._ending) and not self._is_looking:
            self._is_looking = True
            self.loop.later(_LOOK_SECONDS, self._look_again)

    def _look_again(self) -> None:
        self._is_looking = False
        self._look_for_leavers()
        self._look_soon()

    def _look_for_leavers(self) -> None:
        for ticket in list(self._tickets):
            if ticket.client.has_left or self._ending:
                ticket.do_without_client(is_final=bool(self._ending))
        self.note_waiting()
        self.end_if_due()

    def note_waiting(self) -> None:
        """Tell `--timeout` and the file history whether a client waits for a person."""
        waits = any(self.loop.is_held(each.call) and each.is_waiting for each in self._tickets)
        if waits and not self._wait:
            self._wait = ExitStack()
            self._wait.enter_context(self.context.stop.waiting_for_person())
            self._wait.enter_context(self.context.history.waiting_for_person())
        elif self._wait and not waits:
            self._wait.close()
            self._wait = None

    def end_wait_if_over(self) -> None:
        """Call this before a client goes on, so that what it changes next counts as its own."""
        if self._wait:
            self.note_waiting()

    def finish(self, then: Step) -> None:
        """The command has ended. Let the writes on their way get their answers, and `then` act."""
        self._ending = (time.monotonic() + _LAST_WRITES_SECONDS, then)
        self._look_for_leavers()
        self._look_soon()

    def end_if_due(self) -> None:
        is_busy = self._tickets or self.unflushed
        if self._ending and (not is_busy or time.monotonic() > self._ending[0]):
            self.loop.post(self._ending[1])

    def close(self) -> None:
        """Let every connection's thread go, once the call loop has stopped."""
        self._is_closed = True
        for steps in list(self._steps):
            steps.put(None)


class _Ticket(Caller, Generic[C]):
    """One call, and the latest of the clients that have asked for it.

    Its state belongs to the run's thread, which has all that may block done by a client's thread.
    """

    def __init__(self, gateway: Gateway, call: Call[Any], client: C) -> None:
        self._gateway, self._loop = gateway, gateway.loop
        self.call, self.client = call, client
        self.steps: queue.SimpleQueue[Step | None] = queue.SimpleQueue()
        self.flight = Flight(gateway.reach.addresses_of)
        self._is_new = self._is_sent = False
        self._left_at: float | None = None

    @property
    def identity(self) -> Hashable:
        """Equal for a call and its retry."""
        return dumps(self.call.input)

    @property
    def is_waiting(self) -> bool:
        # A client that sends and leaves at once means it. Only a wait lets it change its mind.
        return self._is_new or not self.client.has_left

    def carry_out(self) -> Object:
        raise NotImplementedError

    def answer(self, client: C) -> None:
        raise NotImplementedError

    def submit(self) -> None:
        self._is_new = True
        self._loop.submit(self.call, self)
        self._is_new = False

    def is_retried_by(self, other: "_Ticket[Any]") -> bool:
        """Only a client that has left is retried. Two that wait at once want two calls."""
        may_be = self.client.port == other.client.port and self._awaits_retry()
        return may_be and self.client.has_left and self.identity == other.identity

    def _awaits_retry(self) -> bool:
        return not (self._is_sent or self.call.flaw)

    def pass_to(self, retry: "_Ticket[C]") -> None:
        self.steps.put(None)
        self.client, self.steps, self._left_at = retry.client, retry.steps, None
        if self.call.is_recorded:
            self.recorded(self.call)
        else:
            self._loop.submit(self.call, self)

    def do_without_client(self, *, is_final: bool) -> None:
        self._left_at = self._left_at or time.monotonic()
        if not is_final and time.monotonic() < self._left_at + RETRY_SECONDS:
            return
        if self.call.is_recorded:
            self._gateway.forget(self)
            if self.call.is_write and self._is_sent and not self.call.error:
                title = self.call.meta.title
                self._gateway.say_once(f"{title} was sent, but its client left before the answer")
        elif not self._is_sent:
            if self._loop.is_held(self.call):
                title = self._gateway.pipeline.gate.title(self.call)[0]
                advice = "Give the client a longer timeout, or use a rule or --on-ask queue"
                self._gateway.say_once(f"{title} was not sent: its client left first. {advice}")
            self._loop.withdraw(self.call, "the command ended" if is_final else "its client left")
            self._gateway.forget(self)

    def held(self, call: Call[Any]) -> None:
        if self._loop.held_count > limits.SANDBOX_HELD_CALLS:
            why = f"{limits.SANDBOX_HELD_CALLS} calls wait for approval already"
            self._loop.finish(call, EffectError(_TOO_MANY, f"a request was not sent: {why}"))
        self._gateway.note_waiting()

    def ready(self, call: Call[Any]) -> None:
        self._is_sent = True
        self._gateway.end_wait_if_over()
        self.steps.put(self._send)

    def _send(self) -> None:
        result: Object | EffectError
        try:
            result = self.carry_out()
        except EffectError as error:
            result = error
        except (Exception, Halt) as error:
            self._loop.fail(error)
            return
        self._loop.do_soon(partial(self._loop.finish, self.call, result))

    def recorded(self, call: Call[Any]) -> None:
        self._gateway.end_wait_if_over()
        # Codex tries a model's WebSocket first, and then asks over HTTP by itself.
        falls_back = call.flaw and call.flaw.type == NO_UPGRADE and route_of(call.input["url"])
        if call.error and call.error.type in _NOTICED and not falls_back:
            self._gateway.say_once(call.error.message)
        if call.meta.approval and call.meta.approval.by == "user":
            # The answer may stand for others too: those for the same host, or with the same key.
            self._loop.post(self._loop.judge_held_again)
        if self.is_waiting or not self._awaits_retry():
            self.steps.put(partial(self.answer, self.client))
            self._gateway.forget(self)
        self.steps.put(None)
        self._gateway.end_if_due()


class _RequestTicket(_Ticket[IncomingRequest]):
    """An HTTP request. It is also the transport's `Receiver` of the response."""

    def __init__(self, gateway: Gateway, call: Call[Any], client: IncomingRequest) -> None:
        super().__init__(gateway, call, client)
        self._head: ResponseHead | None = None
        self._unsent = bytearray()
        """A short body, or the end of a stream. It waits until the call is on record."""
        self._streams_to: IncomingRequest | None = None
        self._size = 0
        self._is_lost = False
        self._secrets: dict[str, None] = {}
        """Those that were found in the response."""
        self.kept_bytes: float = 0
        self.is_model_call = False

    @property
    def identity(self) -> Hashable:
        call = self.call
        lines = (f"{name}: {value}".lower() for name, value in call.literal["headers"].items())
        telling = frozenset(line for line in lines if not _OF_ONE_TRY.fullmatch(line))
        return call.effect.signature(call.literal, self._gateway.context.blobs), telling

    def _awaits_retry(self) -> bool:
        """A client that has seen the response begin knows that its request arrived."""
        if not self._is_sent:
            return super()._awaits_retry()
        never_left = self.call.error and not self.call.meta.uncertain
        return self.call.is_write and not (self._streams_to or never_left)

    def do_without_client(self, *, is_final: bool) -> None:
        # A write's answer tells its outcome, and a model's tells its cost.
        is_wanted = self.call.is_write or (self.is_model_call and not is_final)
        if self._is_sent and not is_wanted:
            self.flight.abandon()
            if self._head is None:
                self._loop.withdraw(self.call, "its client left")
        super().do_without_client(is_final=is_final)

    def ready(self, call: Call[Any]) -> None:
        self.is_model_call = call.facts.is_model_call
        if call.is_write or self.is_model_call:
            self.kept_bytes = math.inf
        elif not _PACKAGE_MANAGER.match(self.client.values.get("user-agent", "")):
            self.kept_bytes = limits.SHORT_BODY_BYTES
        super().ready(call)

    def carry_out(self) -> Object:
        effect = self.call.effect
        assert isinstance(effect, HttpMethod)
        try:
            output = effect.send(self.call, self._gateway.context, self)
        except EffectError as error:
            if error.type != "key_in_data" or not self._secrets:
                raise
            fate = "was not handed over, since a mask would corrupt it"
            message = self._about(self._secrets.popitem()[0], fate)
            raise EffectError(error.type, message, uncertain=True) from None
        for secret in self._secrets:
            self._gateway.notice(self._about(secret, "was handed over with a mask in its place"))
        return output

    def note_secret(self, found: Found) -> None:
        self._secrets[found.secret] = None

    def _about(self, secret: str, fate: str) -> str:
        spelling = secret.encode(errors="surrogateescape")
        stand_in = self._gateway.context.scrubber.stand_in(Found(0, 0, secret), spelling)
        ref = stand_ins_in(stand_in.decode())[0].ref
        key, fix = "one of your keys" if ref == NO_REF else ref, "fetch it outside the sandbox"
        if ref.startswith(UNBOUND):
            name = ref.removeprefix(UNBOUND)
            key, fix = f"the value of ${name}", f"lend that with --env {name}"
        source = self.client.url.partition("?")[0]
        return f"the answer from {source} holds {key}, and {fate}; to get it as it is, {fix}"

    def begin(self, head: ResponseHead) -> None:
        self._head = head
        self._gateway.note_response(self.client, head)
        if not head.is_short:
            self._begin_stream()

    def _begin_stream(self) -> None:
        client, head = self.client, self._head
        if head and not client.has_left:
            self._streams_to = client
            with suppress(OSError):
                client.begin(head.status, head.reason, head.headers, head.length)

    def write(self, piece: bytes) -> None:
        assert self._head is not None
        self._size += len(piece)
        if not self._streams_to and self._size > limits.SHORT_BODY_BYTES and not self._is_lost:
            self._begin_stream()
            self._is_lost = not self._streams_to
            piece, self._unsent = bytes(self._unsent) + piece, bytearray()
        if self._streams_to:
            self._pass_on(self._streams_to, piece)
        elif not self._is_lost:
            self._unsent += piece
        # Closing the connection is how a client tells a model to stop.
        is_under_way = self.is_model_call and self._streams_to and not self._unsent
        if is_under_way and not self.call.is_write and self.client.has_left:
            self.flight.abandon()

    def _pass_on(self, client: IncomingRequest, piece: bytes) -> None:
        assert self._head is not None
        end = len(piece)
        if self._unsent:
            end = 0
        elif self._size == self._head.length:
            end -= 1
        elif self.is_model_call and (last := _LAST_EVENT.search(piece)):
            end = last.start()
        self._unsent += piece[end:]
        if not client.has_left:
            with suppress(OSError):
                client.write(piece[:end])

    def answer(self, client: IncomingRequest) -> None:
        call, head = self.call, self._head
        if self._streams_to is client:
            # Without its end, a client knows that a response was cut short.
            if not (call.error or self.flight.is_abandoned):
                with suppress(h11.LocalProtocolError):
                    client.end(bytes(self._unsent))
        elif call.error:
            self._refuse(client, call.error)
        elif head is None:
            self._answer_unsent(client)
        elif self._is_lost or self._streams_to:
            message = f"this request was sent already, and its answer is on record as #{call.seq}"
            self._refuse(client, Failure("sent_already", message))
        else:
            client.reply(head.status, head.headers, bytes(self._unsent), head.reason, head.length)

    def _answer_unsent(self, client: IncomingRequest) -> None:
        """Give the output of a call that was not sent: one that is queued, or mocked."""
        if self.call.meta.assumed and self._answer_in_protocol(client, None):
            return
        output = self.call.output if isinstance(self.call.output, dict) else {}
        body, blobs = output.get("body", ""), self._gateway.context.blobs
        if is_blob_ref(body):
            data = blobs.path(body["__blob"]).read_bytes()
        else:
            data = (body if isinstance(body, str) else dumps(body)).encode()
        headers = [
            (name, line)
            for name, lines in (output.get("headers") or {}).items()
            for line in str(lines).splitlines()
            if name.lower() != "content-encoding"
        ]
        client.reply(output.get("status", 200), headers, data)

    def _refuse(self, client: IncomingRequest, error: Failure) -> None:
        text = f"anyconsole: {error.message}"
        if error.type != "URLError" and self._answer_in_protocol(client, text):
            return
        mime, body = "text/plain; charset=utf-8", f"{text}\n"
        if any("json" in client.values.get(name, "") for name in ("accept", "content-type")):
            # Libraries look for a message in either place.
            inner = {"type": error.type, "message": text}
            mime, body = "application/json", dumps({"message": text, "error": inner})
        # Codex tries a model call five more times after a 403, and each try would ask again.
        is_codex = self._gateway.context.environment.options.program == "codex"
        status = _STATUS_OF.get(
            error.type, 400 if is_codex and self.call.facts.is_model_call else 403
        )
        client.reply(status, [("Content-Type", mime)], body.encode())

    def _answer_in_protocol(self, client: IncomingRequest, refusal: str | None) -> bool:
        """Answer git or an MCP client as its own server would. False for any other client."""
        call, blobs = self.call, self._gateway.context.blobs
        if call.facts.request is None:
            return False
        write = protocols.write_in(call.payload.as_request(call.facts.request.method), blobs)
        if write:
            mime, body = write.made_up_reply(refusal)
            client.reply(200, [("Content-Type", mime)], body)
        return write is not None


class _TunnelTicket(_Ticket[Incoming]):
    """A connection that is not HTTP, or that has stopped being so."""

    _server: socket.socket | None = None

    def ready(self, call: Call[Any]) -> None:
        if call.meta.approval and call.meta.approval.by == "user":
            when = {name: Condition(eq=flag.value) for name, flag in call.facts.flags.items()}
            rule = Rule(call.facts.action, "allow", when, "this run")
            self._gateway.pipeline.gate.allow_for_run(rule)
        super().ready(call)

    def carry_out(self) -> Object:
        client, transport = self.client, self._gateway.context.shared(connections)
        self._server = transport.tunnel(
            client.host,
            client.port,
            self.flight,
            may_use_proxy=client.wants_proxy,
            uses_tls=client.uses_tls,
        )
        return {"connected": True}

    def recorded(self, call: Call[Any]) -> None:
        # Such a client has no way to hear why.
        if call.error and call.error.type not in (*_NOTICED, "withdrawn"):
            address = named(self.client.host, self.client.port)
            self._gateway.say_once(f"no connection was made to {address}: {call.error.message}")
        if not call.error:
            self._gateway.unflushed.add(self)
        super().recorded(call)

    def answer(self, client: Incoming) -> None:
        try:
            if self._server:
                with self._server as server:
                    client.relay(server, partial(self._loop.post, self._flushed))
        finally:
            self._loop.post(self._flushed)

    def _flushed(self) -> None:
        self._gateway.unflushed.discard(self)
        self._gateway.end_if_due()


def _no_key(found: object, spelling: bytes) -> bytes:
    message = "the request's body is binary and holds one of your keys, so it was not sent"
    raise EffectError("key_in_data", message)
