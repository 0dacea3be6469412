"""The catalogs' own door: a command line that resolves into an ordinary HTTP request."""

from typing import Annotated

import msgspec
from msgspec.structs import replace

from anyruntime.call import Call, checked
from anyruntime.catalogs import Invocation
from anyruntime.catalogs.sending import BlobWord
from anyruntime.effects.http import routes
from anyruntime.effects.http.exchange import Exchange, assumed
from anyruntime.effects.http.outcomes import outcome
from anyruntime.effects.http.redirects import trail
from anyruntime.effects.http.request import Payload, Request
from anyruntime.effects.registry import Nothing, effect
from anyruntime.environment import Environment
from anyruntime.model import limits
from anyruntime.model.errors import EffectError
from anyruntime.model.facts import Facts
from anyruntime.model.values import Object, is_blob_ref


class Command(msgspec.Struct):
    """A command line for one catalog."""

    tool: str
    argv: Annotated[list[str | Object], msgspec.Meta(max_length=limits.TOOL_WORDS)] = []
    account: str | None = None


def _resolve(environment: Environment, command: Command) -> tuple[Invocation, Request | None]:
    if not all(isinstance(word, str) or is_blob_ref(word) for word in command.argv):
        raise EffectError("TypeError", "each word of argv is text, or a Blob for a file")
    argv = [word if isinstance(word, str) else BlobWord.of(word) for word in command.argv]
    invocation = environment.catalogs.resolve(command.tool, argv, command.account)
    if invocation.method is None or invocation.request is None:
        return invocation, None
    return invocation, Request(invocation.method, checked("tool.run", invocation.request, Payload))


def _describe(environment: Environment, command: Command, declared: Facts) -> Facts:
    invocation, request = _resolve(environment, command)
    if request is None:
        is_usage = invocation.help or not invocation.runnable
        facts = replace(routes.facts_of(invocation), preview={"summary": invocation.usage})
        return replace(facts, exempt=is_usage, mutates=facts.mutates and not is_usage)
    facts = routes.with_invocation(routes.classify(environment, request), invocation)
    # The catalog may change during a hold, and with it what these words send.
    binding = {**facts.binding, "method": request.method, "request": invocation.request}
    return replace(facts, binding=binding)


def _prepare(call: Call[Command], environment: Environment, exchange: Exchange) -> None:
    invocation, request = _resolve(environment, call.payload)
    if request:
        exchange.prepare(call, request)
    elif call.facts.exempt:
        call.attached = invocation.usage or ""
    else:
        raise EffectError("tool_usage", invocation.usage or "the flags could not be parsed")


def _recall(call: Call[Command], environment: Environment, exchange: Exchange) -> None:
    if request := _resolve(environment, call.payload)[1]:
        exchange.recall(call, request)


@effect(
    "tool.run",
    Command,
    mutates=True,
    describe=_describe,
    prepare=_prepare,
    recall=_recall,
    leaves_process=True,
    concurrent=True,
    assumed=assumed,
    outcome=outcome,
    trail=trail,
)
def run(call: Call[Command], exchange: Exchange) -> Object:
    if isinstance(call.attached, str):
        return {"usage": call.attached}
    return exchange.send(call)


@effect("tool.list", Nothing)
def list_tools(call: Call[Nothing], environment: Environment) -> Object:
    return {"tools": environment.catalogs.listing()}
