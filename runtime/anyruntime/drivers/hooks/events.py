"""What a hook reports, and the spans that its prompts and sub-agents become.

The agent's commands can send an event too, so it is read as untrusted.

Spans nest strictly, and agents work side by side. So a span is one unbroken stretch of an agent's
records: it ends when another agent has something to record, and a new one, marked `continued`,
takes it up later. Every record stands under whoever made it, in the order in which things happened.
"""

import re
from dataclasses import dataclass
from typing import Annotated, Any

import msgspec

from anyruntime.broker.spans import Spans
from anyruntime.model import limits
from anyruntime.model.values import Object, check_value_count, parse

_Name = Annotated[str, msgspec.Meta(max_length=limits.NAME_CHARACTERS)]
# JavaScript escapes half of a character that it has cut in two, and writes U+FFFD in its place.
_HALVES = re.compile(r"\\\\|\\ud[89ab]..\\ud[c-f]..|(\\ud[89a-f]..)", re.IGNORECASE)
_PREVIEW_CHARACTERS = 200


class Event(msgspec.Struct):
    """The fields that we use, of every kind of event, from either agent."""

    hook_event_name: _Name
    cwd: str = "."
    agent_id: _Name | None = None
    agent_type: _Name | None = None
    prompt: str = ""
    last_assistant_message: str | None = None
    tool_name: _Name = ""
    tool_input: Any = None
    tool_use_id: _Name = ""
    parent_tool_use_id: _Name | None = None
    tool_target_is_remote: bool | None = None
    tool_response: Any = None
    error: str | None = None
    is_interrupt: bool | None = None
    exit_code: int | None = None
    """Our hook adds it, for a command of Codex's."""

    def __post_init__(self) -> None:
        if "ToolUse" in self.hook_event_name and not (self.tool_name and self.tool_use_id):
            raise ValueError("it lacks `tool_name` or `tool_use_id`")
        if not isinstance(self.tool_input, dict):
            self.tool_input = {} if self.tool_input is None else {"input": self.tool_input}


def read_event(data: bytes) -> Event:
    """Raises ValueError."""
    text = _HALVES.sub(lambda found: "\ufffd" if found[1] else found[0], data.decode())
    check_value_count(text)
    return msgspec.convert(parse(text), Event)


@dataclass(eq=False)
class Strand:
    """The work on one prompt, or of one sub-agent."""

    name: str
    title: str
    input: Object
    parent: "Strand | None" = None
    has_begun: bool = False

    @property
    def lineage(self) -> "list[Strand]":
        return [*(self.parent.lineage if self.parent else ()), self]


class AgentSpans:
    """Opens and closes spans so that the next record falls under its own strand."""

    def __init__(self, spans: Spans) -> None:
        self._spans = spans
        self._open: list[Strand] = []
        self._prompt: Strand | None = None
        self._agents: dict[str, Strand] = {}

    def strand_of(self, event: Event) -> Strand | None:
        """A sub-agent stays under the prompt that started it, however long it goes on."""
        if not (id := event.agent_id):
            return self._prompt
        if id not in self._agents:
            title = f"{event.agent_type or 'agent'} {id[-6:]}"
            about = {"id": id, "type": event.agent_type}
            self._agents[id] = Strand("agent", title, about, self._prompt)
        return self._agents[id]

    def begin_prompt(self, text: str) -> None:
        title = text.strip()[:_PREVIEW_CHARACTERS].partition("\n")[0]
        self._prompt = Strand("prompt", title, {"prompt": text})
        self.enter(self._prompt)

    def is_in(self, strand: Strand | None) -> bool:
        return (self._open[-1] if self._open else None) is strand

    def enter(self, strand: Strand | None) -> None:
        wanted = strand.lineage if strand else []
        while self._open != wanted[: len(self._open)]:
            self._close(None)
        for each in wanted[len(self._open) :]:
            again = {"preview": f"{each.title} (continued)", "continued": True}
            input = again if each.has_begun else {"preview": each.title, **each.input}
            self._spans.begin({"name": each.name, "input": input})
            each.has_begun = True
            self._open.append(each)

    def end(self, strand: Strand | None, reply: str | None) -> None:
        if strand:
            self.enter(strand)
            self._close(reply)

    def _close(self, output: str | None) -> None:
        self._open.pop()
        self._spans.end({"ok": True, "output": output})
