"""What a hook reports. The agent's commands can send one too, so it is read as untrusted."""

import re
from typing import Annotated, Any

import msgspec

from anyruntime.model import limits
from anyruntime.model.values import check_value_count, parse

_Name = Annotated[str, msgspec.Meta(max_length=limits.NAME_CHARACTERS)]
# JavaScript escapes half of a character that it has cut in two, and writes U+FFFD in its place.
_HALVES = re.compile(r"\\\\|\\ud[89ab]..\\ud[c-f]..|(\\ud[89a-f]..)", re.IGNORECASE)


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
