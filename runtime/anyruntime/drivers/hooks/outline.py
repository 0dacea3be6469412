"""Prompts and sub-agents as spans.

Spans nest strictly, and agents work side by side. So a span is one unbroken stretch of an agent's
records: it ends when another agent has something to record, and a new one, marked `continued`,
takes it up later. Every record stands under whoever made it, in the order in which things happened.
"""

from dataclasses import dataclass

from anyruntime.broker.spans import Spans
from anyruntime.drivers.hooks.events import Event
from anyruntime.model.values import Object

_PREVIEW_CHARACTERS = 200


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


class Outline:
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
