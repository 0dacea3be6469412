"""The headers in which a request of the 2026 era repeats a part of its body."""

import base64
import re
from collections.abc import Iterator
from typing import Any

from anyruntime.effects.mcp.messages import Message
from anyruntime.model.values import Object, dumps

_NAMED_BY = {"tools/call": "name", "prompts/get": "name", "resources/read": "uri"}
_PLAIN = re.compile(r"(?!=\?base64\?.*\?=\Z)([!-~]([ -~]*[!-~])?)?")
_TOKEN = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)


def routing_headers(message: Message, input_schema: Object) -> dict[str, str]:
    """Made from the message as it is sent, so that they follow an edit."""
    if not (message.version and message.method):
        return {}
    headers = {"MCP-Protocol-Version": message.version, "Mcp-Method": message.method}
    field = "taskId" if message.method.startswith("tasks/") else _NAMED_BY.get(message.method, "")
    if isinstance(name := message.params.get(field), str):
        headers["Mcp-Name"] = name
    headers.update(_marked(input_schema, message.params.get("arguments")))
    return {name: _encoded(value) for name, value in headers.items()}


def _marked(schema: Any, value: Any) -> Iterator[tuple[str, str]]:
    match schema, value:
        case {"properties": dict(properties)}, dict():
            for name, inner in properties.items():
                yield from _marked(inner, value.get(name))
        case {"x-mcp-header": str(name)}, str() | int() | float() if _TOKEN.fullmatch(name):
            yield f"Mcp-Param-{name}", value if isinstance(value, str) else dumps(value)


def _encoded(value: str) -> str:
    if _PLAIN.fullmatch(value):
        return value
    return f"=?base64?{base64.b64encode(value.encode()).decode()}?="
