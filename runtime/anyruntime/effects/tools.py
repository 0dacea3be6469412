"""The catalogs' own door: a command line that resolves into an ordinary HTTP request."""

import shlex
from typing import Annotated, Any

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
from anyruntime.effects.tool_reads import ToolReads
from anyruntime.environment import Environment
from anyruntime.model import limits
from anyruntime.model.errors import EffectError
from anyruntime.model.facts import Facts
from anyruntime.model.values import Object, dumps, is_blob_ref, key_of


class Command(msgspec.Struct):
    """A command line for one catalog."""

    tool: str
    argv: Annotated[list[str | Object], msgspec.Meta(max_length=limits.TOOL_WORDS)] = []
    account: str | None = None


def _reading(command: Command, argv: list[str]) -> Object:
    """The payload of a read that `command` needs."""
    return {"tool": command.tool, "argv": argv} | (
        {"account": command.account} if command.account else {}
    )


def _resolve(
    environment: Environment, command: Command, used: Object | None = None
) -> tuple[Invocation, Request | None]:
    """`used` gathers the answers that the command is made from."""

    def answer_to(argv: list[str]) -> Any:
        key = key_of("tool.run", _reading(command, argv))
        if used is not None and key in environment.tool_answers:
            used[key] = environment.tool_answers[key]
        return environment.tool_answers.get(key)

    if not all(isinstance(word, str) or is_blob_ref(word) for word in command.argv):
        raise EffectError("TypeError", "each word of argv is text, or a Blob for a file")
    argv = [word if isinstance(word, str) else BlobWord.of(word) for word in command.argv]
    invocation = environment.catalogs.resolve(command.tool, argv, command.account, answer_to)
    if invocation.method is None or invocation.request is None:
        return invocation, None
    return invocation, Request(invocation.method, checked("tool.run", invocation.request, Payload))


def _describe(environment: Environment, command: Command, declared: Facts) -> Facts:
    used: Object = {}
    invocation, request = _resolve(environment, command, used)
    if request is None:
        is_usage = invocation.help or not invocation.runnable
        facts = replace(routes.facts_of(invocation), preview={"summary": invocation.usage})
        return replace(facts, exempt=is_usage, mutates=facts.mutates and not is_usage)
    facts = routes.with_invocation(routes.classify(environment, request), invocation)
    # The catalog may change during a hold, and with it what these words send.
    binding = {**facts.binding, "method": request.method, "request": invocation.request}
    preview = facts.preview
    if facts.mutates and (used or invocation.unread):
        # With the answers on its hold, another process can check an edit.
        preview = {**preview, "answers": used}
        if unfinished := _unfinished(invocation):
            preview["unfinished"] = preview["hint"] = unfinished
    return replace(facts, binding=binding, preview=preview)


def _unfinished(invocation: Invocation) -> str | None:
    if invocation.unread:
        return f"What it sends depends on a read: {shlex.join(invocation.unread)}"
    return invocation.problem


def _read_for(call: Call[Command], environment: Environment, reads: ToolReads) -> Invocation:
    """Make the reads that the command needs. Those made for another call may be out of date."""
    environment.tool_answers.clear()
    while argv := (invocation := _resolve(environment, call.payload)[0]).unread:
        payload = _reading(call.payload, argv)
        environment.tool_answers[key_of("tool.run", payload)] = reads.answer(call, payload)
    if invocation.problem:
        raise EffectError("tool_failed", invocation.problem)
    return invocation


def _learn(call: Call[Command], environment: Environment, reads: ToolReads) -> None:
    if "answers" in call.facts.preview:
        _read_for(call, environment, reads)


def _prepare(
    call: Call[Command], environment: Environment, exchange: Exchange, reads: ToolReads
) -> None:
    invocation, request = _resolve(environment, call.payload)
    is_recipe = invocation.unread or invocation.problem or invocation.answer
    if request and is_recipe and not call.facts.mutates:
        # Its reads wait until now, so that a rule against it stops them.
        answer = _read_for(call, environment, reads).answer
        headers = {"content-type": "application/json"}
        url = str(request.url)
        call.attached = {"status": 200, "headers": headers, "url": url, "body": dumps(answer)}
        environment.tool_answers.clear()
    elif unfinished := _unfinished(invocation):
        raise EffectError("tool_failed", f"nothing was sent. {unfinished}")
    elif request:
        exchange.prepare(call, request)
    elif call.facts.exempt:
        call.attached = {"usage": invocation.usage or ""}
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
    learn=_learn,
    prepare=_prepare,
    recall=_recall,
    leaves_process=True,
    concurrent=True,
    assumed=assumed,
    outcome=outcome,
    trail=trail,
)
def run(call: Call[Command], exchange: Exchange) -> Object:
    if isinstance(call.attached, dict):
        return call.attached
    return exchange.send(call)


@effect("tool.list", Nothing)
def list_tools(call: Call[Nothing], environment: Environment) -> Object:
    return {"tools": environment.catalogs.listing()}
