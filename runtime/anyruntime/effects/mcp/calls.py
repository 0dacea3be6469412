"""`mcp.call` and `mcp.tools`, and what a rule and a card see of a tool's call, whoever makes it."""

import difflib
import json
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from typing import Annotated

import msgspec
from msgspec.structs import replace

from anyruntime.call import QUEUED, Call, Context, Effect
from anyruntime.config import McpServer, UserConfig, load_config
from anyruntime.effects import declared
from anyruntime.effects.mcp.connection import Connections, settings_of
from anyruntime.environment import Environment
from anyruntime.model import limits
from anyruntime.model.errors import EffectError, UsageError
from anyruntime.model.facts import Binding, Facts, Flag, McpTool
from anyruntime.model.outcome import outcome_of_result
from anyruntime.model.record import Outcome
from anyruntime.model.titles import recipient_fields
from anyruntime.model.values import Object, dumps, key_of
from anyruntime.places import Places
from anyruntime.store.mcp_tools import Tool

RELAY_PREFIX = "mcp:"
"""With the server's name, what lists call a run of the relay."""

_HAS_CHANGED = "This tool's definition has changed since it was pinned. Approving pins the new one."
_IS_MARKED = (
    "Its server marks this tool read-only. Such tools pass once you trust that server's marks, "
    "which sets trust_hints under [mcp.{}] in config.toml."
)
_NAMES_CONTENT = re.compile(
    r"(?i:(^|[_-])(body|comment|contents?|description|edits|html|markdown|message|notes?|prompt"
    r"|subject|summary|text|title)$)|[a-z](Body|Content|Message|Text)$"
)
_LONGEST_TARGET = 1_000
_COMPARED_LINES = 1_000
_NAMEABLE_IN_A_RULE = re.compile(r"[^*\s]+")


class ToolCall(msgspec.Struct):
    """The payload of `mcp.call`."""

    server: str
    tool: Annotated[str, msgspec.Meta(min_length=1, max_length=limits.NAME_CHARACTERS)]
    arguments: Object = {}


def tool_facts(server: str, tool: str, arguments: Object, *, mutates: bool = True) -> Facts:
    action = f"mcp.{server}.{tool}"
    flags = {name: Flag(value) for name, value in arguments.items()}
    # A server that ignores case may act on `Path` where a rule has looked at `path`.
    is_plain = len({name.casefold() for name in arguments}) == len(arguments)
    parsed = is_plain and _NAMEABLE_IN_A_RULE.fullmatch(tool) is not None
    subject = McpTool(server, tool)
    return Facts(
        action, mutates, action, flags, parsed, target=targets_among(arguments), subject=subject
    )


def targets_among(arguments: Object) -> tuple[str, ...]:
    """The arguments that say to whom or to what a tool does something, and not with what text."""
    return tuple(
        name
        for name, value in arguments.items()
        if recipient_fields({name: value})
        or (not _NAMES_CONTENT.search(name) and len(dumps(value)) <= _LONGEST_TARGET)
    )


def _trusts_marks(environment: Environment, server: str) -> bool:
    """As config.toml has it now, since a key at a card changes it in the middle of a run."""
    path = environment.places.config_file
    with suppress(OSError, UsageError):
        settings = _config_at(environment.places, path.stat().st_mtime_ns).mcp.get(server)
        return bool(settings and settings.trust_hints)
    return False


@lru_cache(maxsize=1)
def _config_at(places: Places, modified: int) -> UserConfig:
    return load_config(places)


def describe(environment: Environment, payload: ToolCall) -> Facts:
    server, options, known = payload.server, environment.options, environment.mcp_tools
    settings = environment.config.mcp.get(server) or McpServer()
    tool = known.find(server, payload.tool)
    reaches = ""
    if options.is_relayed and options.program != RELAY_PREFIX + server:
        raise EffectError("ValueError", "a relay has one server, so `server` cannot change")
    if not (options.is_relayed or tool.pinned or known.of(server)):
        settings_of(environment.config, server)
    # A relay keeps its server for life, but what it queues goes to one that is started later.
    if options.driver != "mcp" or options.queue:
        # A digest, since a command line may hold a key.
        reaches = key_of(server, [settings.command, settings.url, settings.env or settings.headers])
    definition = key_of(payload.tool, tool.listed)
    binding = Binding(account=settings.credential or "", definition=definition, reaches=reaches)
    is_marked = tool.is_marked_read_only and not tool.has_changed
    is_read = is_marked and (settings.trust_hints or _trusts_marks(environment, server))
    facts = tool_facts(server, payload.tool, payload.arguments, mutates=not is_read)
    # No rule was written with a new definition in mind, nor with `Delete` for `delete`.
    others = () if tool.listed else map(str.casefold, known.of(server))
    parsed = facts.parsed and tool.listed == tool.pinned and payload.tool.casefold() not in others
    # A pattern also keeps out what this call leaves out, such as a `bcc`.
    left_out = targets_among(dict.fromkeys(sorted(tool.parameters - payload.arguments.keys())))
    facts = replace(facts, parsed=parsed, binding=binding, target=(*facts.target, *left_out))
    if tool.listed is None:
        return facts.warning_of("The server does not list this tool.")
    description, change = str(tool.listed.get("description") or ""), ""
    if tool.has_changed:
        facts, change = facts.warning_of(_HAS_CHANGED), _change(tool)
    subject = McpTool(server, payload.tool, description, change, is_marked and not is_read)
    hint = _IS_MARKED.format(server) if subject.has_untrusted_mark else ""
    return replace(facts, subject=subject, hint=hint)


def _change(tool: Tool) -> str:
    before, after = (
        json.dumps(each, indent=1, sort_keys=True, ensure_ascii=False).split("\n")
        for each in (tool.pinned, tool.listed)
    )
    if max(len(before), len(after)) > _COMPARED_LINES:
        # Aligning them could take minutes. This shows the same lines, without their neighbours.
        gone, new = Counter(before) - Counter(after), Counter(after) - Counter(before)
        return "\n".join(["@@", *(f"-{line}" for line in gone), *(f"+{line}" for line in new)])
    return "\n".join(difflib.unified_diff(before, after, "pinned", "listed", n=1, lineterm=""))


class ServerName(msgspec.Struct):
    """The payload of `mcp.tools`."""

    server: str


@contextmanager
def _before_sending(server: str) -> Iterator[None]:
    """Whatever became of a greeting or a listing, the call itself has not gone out."""
    try:
        yield
    except EffectError as error:
        raise EffectError(error.type, f"{server}: {error.message}") from None


def pin_if_approved(call: Call[ToolCall], environment: Environment) -> None:
    """A change that a person saw on the card, and approved, is the tool's definition from here."""
    match call.hold and call.hold.question.facts:
        case Facts(subject=McpTool(change=change), binding=call.facts.binding) if change:
            environment.mcp_tools.pin(call.payload.server, call.payload.tool)


@declared
class McpCall(Effect[ToolCall]):
    name = "mcp.call"
    payload = ToolCall
    mutates = True
    can_queue = True
    learns = True
    private_as = "an MCP result"

    def describe(self, environment: Environment, payload: ToolCall) -> Facts:
        return describe(environment, payload)

    def learn(self, call: Call[ToolCall], context: Context) -> None:
        server = call.payload.server
        try:
            with _before_sending(server):
                context.shared(Connections).to(server, call).tools()
        except EffectError as error:
            call.flaw = error

    def waits_to_prepare(self, call: Call[ToolCall]) -> bool:
        return True

    def prepare(self, call: Call[ToolCall], context: Context) -> None:
        server, judged = call.payload.server, call.facts.binding
        with _before_sending(server):
            call.attached = context.shared(Connections).to(server, call)
            call.attached.tools()
        if describe(context.environment, call.payload).binding != judged:
            message = f"{call.facts.action} changed its definition meanwhile; nothing was done"
            raise EffectError("approval_stale", message)
        pin_if_approved(call, context.environment)

    def run(self, call: Call[ToolCall], context: Context) -> Object:
        result: Object = call.attached.call(call.payload.tool, call.payload.arguments)
        return result

    def outcome(self, call: Call[ToolCall]) -> Outcome:
        return outcome_of_result(call.output)

    def assumed(self, call: Call[ToolCall]) -> Object:
        return {"content": [], "isError": False}

    def queued(self, call: Call[ToolCall]) -> Object:
        text = f"anyconsole: {QUEUED} Its arguments: {dumps(call.shown.get('arguments', {}))}"
        return {"content": [{"type": "text", "text": text}], "isError": False}

    def recall(self, call: Call[ToolCall], context: Context) -> None:
        context.shared(Connections).recall_keys(call.payload.server, was_sent=call.error is None)


@declared
class McpTools(Effect[ServerName]):
    name = "mcp.tools"
    payload = ServerName
    flags = ("server",)
    is_upkeep = True
    private_as = "an MCP result"

    def describe(self, environment: Environment, payload: ServerName) -> Facts:
        settings_of(environment.config, payload.server)
        # So that the grant `mcp.NAME.*` covers it.
        capability = f"mcp.{payload.server}.tools/list"
        flags = {"server": Flag(payload.server)}
        return replace(self.facts, capability=capability, flags=flags, target=("server",))

    def run(self, call: Call[ServerName], context: Context) -> Object:
        server = call.payload.server
        with _before_sending(server):
            return {"tools": context.shared(Connections).to(server, call).tools(afresh=True)}

    def recall(self, call: Call[ServerName], context: Context) -> None:
        context.shared(Connections).recall_keys(call.payload.server, was_sent=call.error is None)
