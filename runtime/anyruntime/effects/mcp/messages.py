"""JSON-RPC messages as MCP uses them, read from text that nobody vouches for."""

import base64
import json
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from typing import Any, NamedTuple, Protocol

from anyruntime.model import limits
from anyruntime.model.errors import EffectError
from anyruntime.model.outcome import shows_nothing_ran
from anyruntime.model.values import Object, check_value_count, dumps, parse

Id = str | int | float

RESERVED_META = "io.modelcontextprotocol/"
VERSION_META = RESERVED_META + "protocolVersion"
PARSE_ERROR, INVALID_REQUEST, NO_SUCH_METHOD, INTERNAL_ERROR = -32700, -32600, -32601, -32603
INVALID_PARAMS = -32602
TOO_LONG = f"it is over {limits.MCP_MESSAGE_BYTES // limits.MIB} MiB"

_ID = r'"id"\s*:\s*(-?\d{1,20}|"[^"\\]{1,200}")\s*'
_OTHER_FIELD = r'\s*"(?:jsonrpc|method)"\s*:\s*"[^"\\]*"\s*'
_ID_AT_START = re.compile(rf"\s*\{{(?:{_OTHER_FIELD},)*\s*{_ID},")
_ID_AT_END = re.compile(rf",\s*{_ID}(?:,{_OTHER_FIELD})*\}}\s*\Z")
_METHOD = re.compile(rf'\s*\{{(?:(?:{_OTHER_FIELD}|\s*{_ID}),)*?\s*"method"\s*:\s*"([^"\\]*)"')
_EDGE = 1000
_NAMED_BY = {"tools/call": "name", "prompts/get": "name", "resources/read": "uri"}
_PLAIN = re.compile(r"(?!=\?base64\?.*\?=\Z)([!-~]([ -~]*[!-~])?)?")
_TOKEN = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_FIELDS = frozenset({"id", "method", "params", "name", "arguments"})


class Message(NamedTuple):
    """A request, a notification or a response, with the one line that spells it."""

    fields: Object
    text: str

    @classmethod
    def of(cls, **fields: Any) -> "Message":
        fields = {"jsonrpc": "2.0", **fields}
        return cls(fields, dumps(fields))

    @classmethod
    def error(cls, id: Id | None, code: int, text: str) -> "Message":
        return cls.of(id=id, error={"code": code, "message": f"anyconsole: {text}"})

    @property
    def id(self) -> Id | None:
        return as_id(self.fields.get("id"))

    @property
    def method(self) -> str | None:
        return self.fields.get("method")

    @property
    def params(self) -> Object:
        return _object(self.fields.get("params"))

    @property
    def meta(self) -> Object:
        return _object(self.params.get("_meta"))

    @property
    def result(self) -> Object:
        return _object(self.fields.get("result"))

    @property
    def failure(self) -> Object:
        return _object(self.fields.get("error"))

    @property
    def version(self) -> str | None:
        """Only a message of the 2026 era carries its own."""
        version = self.meta.get(VERSION_META)
        return version if isinstance(version, str) else None

    def with_params(self, **params: Any) -> "Message":
        return Message.of(**{**self.fields, "params": self.params | params})


class Unreadable(NamedTuple):
    """A line that is no message, and what could be made out of it."""

    why: str
    start: str
    id: Id | None = None
    method: str | None = None


class Lost(NamedTuple):
    """A request will get no response."""

    id: Id
    error: EffectError


class Closed(NamedTuple):
    """Nothing more will come."""

    why: str


Event = Message | Unreadable | Lost | Closed
Hear = Callable[[Event], None]


class Link(Protocol):
    """A way to a server. It tells of what comes back on threads of its own."""

    def send(self, message: Message, headers: Mapping[str, str]) -> None:
        """Never blocks."""

    def close(self) -> None: ...


def as_id(value: Any) -> Id | None:
    return value if type(value) in (str, int, float) else None


def _object(value: Any) -> Object:
    return value if isinstance(value, dict) else {}


def from_client(line: bytes) -> Message | Unreadable:
    """Strict, so that no server can read in it a call other than the one that was judged."""
    try:
        text = line.decode("utf-8-sig")
        check_value_count(text)
        message = _message(parse(text), text)
        for name in (*message.fields, *(message.params if message.method == "tools/call" else ())):
            if name not in _FIELDS and name.casefold() in _FIELDS:
                raise ValueError(f"it spells `{name.casefold()}` as `{name}`")
    except ValueError as error:
        return unreadable(str(error), line, line)
    return message


def from_server(line: bytes) -> Message | Unreadable:
    """Lenient: JavaScript that cuts a string leaves half a surrogate, and Python writes NaN."""
    text = line.decode("utf-8-sig", errors="replace")
    try:
        check_value_count(text)
        with suppress(ValueError):
            return _message(parse(text), text)
        repaired = json.dumps(json.loads(text, parse_constant=lambda _: None), ensure_ascii=False)
        return _message(parse(repaired.encode(errors="replace").decode()), text)
    except ValueError as error:
        return unreadable(str(error), line, line)
    except RecursionError:
        return unreadable(f"it is nested more than {limits.NESTING} levels deep", line, line)


def _message(fields: Any, text: str) -> Message:
    if not isinstance(fields, dict):
        raise ValueError("a message is one JSON object, and never a batch")
    if fields.get("id") is not None and as_id(fields["id"]) is None:
        raise ValueError("its id is neither a string nor a number")
    is_response = "method" not in fields and ("result" in fields or "error" in fields)
    if not (is_response or isinstance(fields.get("method"), str)):
        raise ValueError("it has neither a method nor a result")
    # Between tokens these are mere space, but a reader of lines would find a message after each.
    return Message(fields, text.strip().replace("\r", " ").replace("\n", " "))


def unreadable(why: str, start: bytes, end: bytes) -> Unreadable:
    """Whoever waits for this line can be told, if its id stands at either end."""
    head, tail = (part.decode(errors="replace") for part in (start[:_EDGE], end[-_EDGE:]))
    found, method, id = (
        _ID_AT_START.match(head) or _ID_AT_END.search(tail),
        _METHOD.match(head),
        None,
    )
    with suppress(ValueError):
        id = json.loads(found[1]) if found else None
    return Unreadable(why, head.strip(), id, method[2] if method else None)


def answer_of(response: Message) -> Any:
    """The result, or the error as an EffectError."""
    if "result" in response.fields:
        return response.fields["result"]
    error = response.failure
    text = f"{error.get('message', 'the server gave no reason')} (code {error.get('code')})"
    is_refusal = shows_nothing_ran(error.get("code"), error.get("message"))
    return EffectError("mcp_error", text, uncertain=not is_refusal)


def cancellation(id: Id, reason: str) -> Message:
    return Message.of(method="notifications/cancelled", params={"requestId": id, "reason": reason})


class ToolPages:
    """A server's list of tools, gathered page by page."""

    def __init__(self) -> None:
        self.tools: list[Any] = []
        self.next_params: Object | None = {}
        """For the next `tools/list` request. None once there is none to make."""
        self.is_cut_short = False
        self._count = 0

    def add(self, page: Object) -> None:
        cursor = page.get("nextCursor")
        listed = page["tools"] if isinstance(page.get("tools"), list) else []
        if self.may_have_ended and (listed[0] in self.tools if listed else cursor == ""):
            listed, cursor = [], None
        self.tools += listed
        self._count += 1
        self.is_cut_short = cursor is not None and self._count >= limits.MCP_PAGES
        self.next_params = None if cursor is None or self.is_cut_short else {"cursor": cursor}

    @property
    def may_have_ended(self) -> bool:
        """An empty cursor leads to the next page. But some older servers end their list with one,
        and then answer it with an error or with their first page."""
        return self.next_params == {"cursor": ""}


def routing_headers(message: Message, input_schema: Object) -> dict[str, str]:
    """The headers in which a request of the 2026 era repeats a part of its body. They are made
    from the message as it is sent, so that they follow an edit."""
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
