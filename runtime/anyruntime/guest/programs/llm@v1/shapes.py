"""What both wire formats are made from and read into."""

import json
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from anyruntime.guest.blobs import Blob

Object = dict[str, Any]

CACHED = {"cache_control": {"type": "ephemeral"}}


class File(NamedTuple):
    """An image or a PDF, whose `data` is base64 or a Blob."""

    mime: str
    data: Any
    name: str | None

    def ref(self, encoding: str | None = None) -> Any:
        """As a Blob's: what stands for it in a request."""
        if not isinstance(self.data, str):
            return self.data.ref(encoding) | {"mime": self.mime}
        return f"data:{self.mime};base64,{self.data}" if encoding else self.data


class Prompt(NamedTuple):
    """What a model is asked, in neither wire format."""

    messages: list[Object]
    system: str | None
    tools: list[Object]
    max_tokens: int | None
    stream: bool = False


def parts_of(message: Object) -> "list[str | Blob | File]":
    """Its texts and images. Providers refuse blank text."""
    content = message.get("content") or []
    parts = content if isinstance(content, list) else [content]
    for part in parts:
        if not (isinstance(part, str | File) or getattr(part, "mime", "").startswith("image/")):
            raise TypeError(f"content is text or an image Blob, not {part!r:.80}")
    return [part for part in parts if not isinstance(part, str) or part.strip()]


def native_of(message: Object, provider: str) -> Any:
    """What that provider wants back exactly as it sent it, such as signed reasoning."""
    return (message.get("native") or {}).get(provider)


def parse(text: str) -> Any:
    """JSON without lone surrogates or NaN, which could not be sent back in the history."""
    # Models put raw line breaks into strings of code.
    loose = json.dumps(json.loads(text, strict=False), ensure_ascii=False)
    return json.loads(loose.encode(errors="replace"), parse_constant=lambda name: None)


def tool_call(id: object, name: object, arguments: Any) -> Object:
    error = None
    try:
        # Some servers encode them twice.
        for _ in range(2):
            if isinstance(arguments, str | None):
                arguments = parse((arguments or "").strip() or "{}")
        if not isinstance(arguments, dict):
            raise ValueError("they must be an object")
    except (ValueError, RecursionError) as flaw:
        arguments, error = {}, f"the arguments are not a valid JSON object: {flaw}"
    return {"id": text_of(id), "name": text_of(name) or "_", "arguments": arguments, "error": error}


def listed(value: Any) -> list[Any]:
    """Where a list is due, servers also send its only item, or null."""
    return value if isinstance(value, list) else [value] if value else []


def text_of(value: object) -> str:
    return value if isinstance(value, str) else ""


def count(usage: Any, *path: str) -> int:
    for name in path:
        usage = usage.get(name) if isinstance(usage, dict) else None
    return usage if type(usage) is int and 0 <= usage <= 10**9 else 0
