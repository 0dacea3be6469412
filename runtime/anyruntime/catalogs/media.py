"""Reads a request's body as the media type that its command declares."""

import re
from contextlib import suppress

from anyruntime.catalogs.leaf import Leaf
from anyruntime.catalogs.wire import MAX_FIELDS, Body, WireRequest, parse_json

_BOUNDARY = re.compile(r'multipart/form-data; ?boundary=("?)([\w.-]{1,70})\1', re.ASCII)
_PART_HEAD = re.compile(
    rb'Content-Disposition: form-data; name="([^"\\%\r\n]*)"(?:; filename="([^"\\\r\n]*)")?'
    rb"(?:\r\nContent-Type: [\w.+/-]+(?:; ?charset=utf-8)?)?",
    re.IGNORECASE,
)


def body_of(leaf: Leaf, call: WireRequest) -> Body:
    """A body of another type is read as well as it can be, but is never clear."""
    if leaf.spec.media_type is None or not call.content:
        return call.body
    content_type = call.headers.get("content-type", "")
    declared = leaf.spec.media_type
    is_declared = _mime(content_type) == _mime(declared) or leaf.chooses_media_type
    if is_declared and "content-encoding" not in call.headers:
        with suppress(ValueError):
            match leaf.encoding:
                case "multipart":
                    return _plain_multipart(content_type, call.content)
                case "form" if call.body.document is None:
                    return call.body
                case "raw" if (whole := leaf.whole("body")) and whole.type == "file":
                    return Body(True)
                case "raw" if _is_utf8(content_type):
                    return Body(call.content.decode())
                case "json" if _is_utf8(content_type):
                    return parse_json(call.content)
    return call.body._replace(clear=False)


def _mime(content_type: str) -> str:
    return content_type.partition(";")[0].strip().lower()


def _is_utf8(content_type: str) -> bool:
    return not re.search(r'charset(?!="?utf-?8"?\s*(;|$))', content_type, re.IGNORECASE)


def _plain_multipart(content_type: str, content: bytes) -> Body:
    """Only the one layout on which parsers agree, as browsers write it. Raises ValueError."""
    if not (boundary := _BOUNDARY.fullmatch(content_type)):
        raise ValueError("the boundary is unusual")
    before, *parts, after = content.split(b"--" + boundary[2].encode(), MAX_FIELDS)
    if before or after not in (b"--", b"--\r\n"):
        raise ValueError("there is more than its parts")
    fields, files = [], []
    for part in parts:
        head, _, payload = part.partition(b"\r\n\r\n")
        named = _PART_HEAD.fullmatch(head[2:])
        if not (named and head.startswith(b"\r\n") and payload.endswith(b"\r\n")):
            raise ValueError("a part is unusual")
        if named[2] is None:
            fields.append((named[1].decode(), payload[:-2].decode()))
        else:
            files.append((named[1].decode(), named[2].decode()))
    return Body(form=tuple(fields), files=tuple(files))
