"""`mcp.call` and `mcp.tools`."""

from collections.abc import Iterator
from contextlib import contextmanager

import msgspec
from msgspec.structs import replace

from anyruntime.call import Call
from anyruntime.effects.mcp.connection import Connections
from anyruntime.effects.mcp.facts import ToolCall, describe, settings_of
from anyruntime.effects.registry import effect
from anyruntime.environment import Environment
from anyruntime.model.errors import EffectError
from anyruntime.model.facts import Facts, Flag
from anyruntime.model.record import Outcome
from anyruntime.model.values import Object


class Server(msgspec.Struct):
    """The payload of `mcp.tools`."""

    server: str


@contextmanager
def _before_sending(server: str) -> Iterator[None]:
    """Whatever became of a greeting or a listing, the call itself has not gone out."""
    try:
        yield
    except EffectError as error:
        raise EffectError(error.type, f"{server}: {error.message}") from None


def _learn(call: Call[ToolCall], connections: Connections) -> None:
    server = call.payload.server
    try:
        with _before_sending(server):
            connections.to(server, call).tools()
    except EffectError as error:
        call.flaw = error


def _prepare(call: Call[ToolCall], environment: Environment, connections: Connections) -> None:
    server, judged = call.payload.server, call.facts.binding
    with _before_sending(server):
        call.attached = connections.to(server, call)
        call.attached.tools()
    if describe(environment, call.payload, call.effect.facts).binding != judged:
        message = f"{call.facts.action} changed its definition meanwhile; nothing was done"
        raise EffectError("approval_stale", message)
    pin_if_approved(call, environment)


def pin_if_approved(call: Call[ToolCall], environment: Environment) -> None:
    """A change that a person saw on the card, and approved, is the tool's definition from here."""
    shown = call.hold.question.facts if call.hold else None
    if shown and "change" in shown.preview and shown.binding == call.facts.binding:
        environment.mcp_tools.pin(call.payload.server, call.payload.tool)


def _recall(call: Call[ToolCall | Server], connections: Connections) -> None:
    connections.recall_keys(call.payload.server, was_sent=call.error is None)


def _outcome(call: Call[ToolCall]) -> Outcome:
    match call.output:
        case {"isError": True}:
            return "failed"
        case {"resultType": "input_required"}:
            return "unknown"
    return "changed"


@effect(
    "mcp.call",
    ToolCall,
    mutates=True,
    describe=describe,
    learn=_learn,
    prepare=_prepare,
    leaves_process=True,
    outcome=_outcome,
    recall=_recall,
    assumed=lambda call: {"content": [], "isError": False},
)
def call_tool(call: Call[ToolCall]) -> Object:
    result: Object = call.attached.call(call.payload.tool, call.payload.arguments)
    return result


def _describe_listing(environment: Environment, payload: Server, declared: Facts) -> Facts:
    settings_of(environment.config, payload.server)
    # So that the grant `mcp.NAME.*` covers it.
    capability = f"mcp.{payload.server}.tools/list"
    flags = {"server": Flag(payload.server)}
    return replace(declared, capability=capability, flags=flags, target=("server",))


@effect("mcp.tools", Server, describe=_describe_listing, recall=_recall)
def list_tools(call: Call[Server], connections: Connections) -> Object:
    server = call.payload.server
    with _before_sending(server):
        return {"tools": connections.to(server, call).tools(afresh=True)}
