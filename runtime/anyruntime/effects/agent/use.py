"""The payload of `agent.call`, and what every kind of tool needs in order to describe it."""

import os
from typing import Annotated, Literal

import msgspec
from msgspec.structs import replace

from anyruntime.model import limits
from anyruntime.model.errors import EffectError
from anyruntime.model.facts import Facts
from anyruntime.model.values import Object


class ToolUse(msgspec.Struct, omit_defaults=True):
    """One use of an agent's own tool, as its hook reported it."""

    agent: Literal["claude", "codex"]
    tool: Annotated[str, msgspec.Meta(min_length=1, max_length=limits.NAME_CHARACTERS)]
    input: Object
    cwd: str
    by: str | None = None
    """The sub-agent that makes the call."""
    masked: bool = False
    """The input held a key. The agent runs it with the key, and we keep it without."""
    remote: bool = False

    def text(self, field: str, default: str | None = None) -> str:
        value = self.input.get(field)
        if not isinstance(value := default if value is None else value, str):
            raise EffectError("TypeError", f"{self.tool} needs text as its `{field}`")
        return value

    def expanded(self, written: str) -> str:
        """To Codex, `~` is a name like any other."""
        means_home = self.agent == "claude" and written.partition("/")[0] == "~"
        return os.path.expanduser(written) if means_home else written

    def absolute(self, written: str) -> str:
        """The agents drop `..` before they follow links, and the system does so after."""
        if not written or "\0" in written + self.cwd:
            raise EffectError("TypeError", "a path is not empty, and holds no NUL")
        path = os.path.join(self.cwd or ".", self.expanded(written))
        is_padded = written != written.strip().strip("\ufeff")
        if is_padded or os.path.realpath(path) != os.path.realpath(os.path.normpath(path)):
            message = f"{written!r} could mean two files; write it without `..` or outer spaces"
            raise EffectError("ValueError", message)
        return path


def warned(facts: Facts, warning: str, *, needs_person: bool = False) -> Facts:
    """With one more note on its card. No rule allows a call that `needs_person`."""
    notes = list(dict.fromkeys([*facts.preview.get("notes", ()), warning]))
    is_parsed = facts.parsed and not needs_person
    return replace(facts, preview={**facts.preview, "notes": notes}, parsed=is_parsed)
