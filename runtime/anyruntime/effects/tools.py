"""The catalogs' own door: a command line that resolves into an ordinary HTTP request."""

import shlex
from functools import cached_property
from typing import Annotated, Any

import msgspec
from msgspec.structs import replace

from anyruntime.call import Call, Context, Effect, checked
from anyruntime.catalogs import Invocation
from anyruntime.catalogs.sending import BlobWord
from anyruntime.effects import Nothing, declared
from anyruntime.effects.http import routes
from anyruntime.effects.http.request import OutgoingRequest, Payload
from anyruntime.effects.http.verbs import SendsRequest, document_in
from anyruntime.environment import Environment
from anyruntime.model import limits
from anyruntime.model.errors import EffectError
from anyruntime.model.facts import Facts
from anyruntime.model.record import Meta
from anyruntime.model.values import Object, dumps, is_blob_ref, key_of, loads
from anyruntime.store.records import Records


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
) -> tuple[Invocation, OutgoingRequest | None]:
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
    return invocation, OutgoingRequest(
        invocation.method, checked("tool.run", invocation.request, Payload)
    )


def _unfinished(invocation: Invocation) -> str | None:
    if invocation.unread:
        return f"What it sends depends on a read: {shlex.join(invocation.unread)}"
    return invocation.problem


def _read_for(call: Call[Command], context: Context) -> Invocation:
    """Make the reads that the command needs. Those made for another call may be out of date."""
    environment, reads = context.environment, context.shared(ToolReads)
    environment.tool_answers.clear()
    while argv := (invocation := _resolve(environment, call.payload)[0]).unread:
        payload = _reading(call.payload, argv)
        environment.tool_answers[key_of("tool.run", payload)] = reads.answer(call, payload)
    if invocation.problem:
        raise EffectError("tool_failed", invocation.problem)
    return invocation


@declared
class RunTool(SendsRequest[Command]):
    name = "tool.run"
    payload = Command
    mutates = True
    learns = True

    def describe(self, environment: Environment, payload: Command) -> Facts:
        used: Object = {}
        invocation, request = _resolve(environment, payload, used)
        if request is None:
            is_usage = invocation.help or not invocation.runnable
            facts = replace(routes.facts_of(invocation), summary=invocation.usage or "", wording="")
            return replace(facts, exempt=is_usage, mutates=facts.mutates and not is_usage)
        facts = routes.with_invocation(routes.classify(environment, request), invocation)
        if facts.mutates and (used or invocation.unread):
            unfinished = _unfinished(invocation) or ""
            facts = routes.about_request(facts, answers=used, unfinished=unfinished)
            facts = replace(facts, hint=unfinished or facts.hint)
        # The catalog may change during a hold, and with it what these words send.
        binding = replace(facts.binding, method=request.method, request=invocation.request)
        return replace(facts, binding=binding)

    def learn(self, call: Call[Command], context: Context) -> None:
        if call.facts.request and call.facts.request.answers is not None:
            _read_for(call, context)

    def waits_to_prepare(self, call: Call[Command]) -> bool:
        return True

    def prepare(self, call: Call[Command], context: Context) -> None:
        invocation, request = _resolve(context.environment, call.payload)
        is_recipe = invocation.unread or invocation.problem or invocation.answer
        if request and is_recipe and not call.facts.mutates:
            # Its reads wait until now, so that a rule against it stops them.
            body = dumps(_read_for(call, context).answer)
            headers, url = {"content-type": "application/json"}, str(request.url)
            call.attached = {"status": 200, "headers": headers, "url": url, "body": body}
            context.environment.tool_answers.clear()
        elif unfinished := _unfinished(invocation):
            raise EffectError("tool_failed", f"nothing was sent. {unfinished}")
        elif request:
            self.attach_credential(call, context, request)
        elif call.facts.exempt:
            call.attached = {"usage": invocation.usage or ""}
        else:
            raise EffectError("tool_usage", invocation.usage or "the flags could not be parsed")

    def run(self, call: Call[Command], context: Context) -> Object:
        return call.attached if isinstance(call.attached, dict) else super().run(call, context)

    def recall(self, call: Call[Command], context: Context) -> None:
        if request := _resolve(context.environment, call.payload)[1]:
            self.recall_credential(call, context, request)


@declared
class ListTools(Effect[Nothing]):
    name = "tool.list"
    payload = Nothing
    is_upkeep = True
    private_as = None

    def run(self, call: Call[Nothing], context: Context) -> Object:
        return {"tools": context.environment.catalogs.listing()}


class ToolReads:
    """Makes the reads that a command needs first. Each is a call of its own, judged and recorded,
    and is made once even across a resume, so that a hold keeps its bytes."""

    def __init__(self, context: Context) -> None:
        self._host, self._blobs = context.host, context.blobs
        self._records = Records(context.store, context.run.no)

    @cached_property
    def _made(self) -> dict[tuple[str | None, str | None], int]:
        """By the position that it was made for and its own key, each read's seq."""
        made = self._records.made_for_other_calls()
        return {(record.meta.read_for, record.key): record.seq for record in made}

    def answer(self, serving: Call[Any], payload: Object) -> Any:
        """The JSON that the command line in `payload` gives."""
        place = (serving.position, key_of("tool.run", payload))
        command = " ".join([payload["tool"], *payload["argv"][:2]])
        if place not in self._made:
            position, meta = f"{serving.position}/{place[1]}", Meta(read_for=serving.position)
            self._made[place] = self._host.perform_hosted("tool.run", payload, position, meta).seq
        record = self._records.row(self._made[place])
        assert record is not None
        if error := record.error:
            raise EffectError(error.type, f"{command} had to be read first: {error.message}")
        output = loads(self._records.output_json(record) or "null")
        if record.is_error or output["status"] // 100 != 2:
            said = " ".join(filter(None, (str(output["status"]), record.meta.complaint)))
            raise EffectError("tool_failed", f"{command} had to be read first, and gave {said}")
        if (document := document_in(output, self._blobs, limits.RESPONSE_BYTES)) is None:
            raise EffectError("tool_failed", f"{command} had to be read first, and gave no JSON")
        return document
