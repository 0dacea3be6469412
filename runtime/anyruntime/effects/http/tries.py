"""What a library makes anew for each try of a request, which must not hide that it is a repeat."""

import base64
import hashlib
import mmap
import re
from contextlib import ExitStack, suppress
from typing import Any

from anyruntime.model.errors import EffectError
from anyruntime.model.values import Object, parse
from anyruntime.store.blobs import BlobStore

_MIME = re.compile(r"\s*(multipart|message)/", re.IGNORECASE)
_DECLARATION = re.compile(rb'(?i:boundary)\s*=\s*(?:"([^"\r\n]{1,200})"|([^\s";]{1,200}))')
_MOST_BOUNDARIES = 32
_STAMP = re.compile(rb"^(message-id|date):.*\n", re.IGNORECASE | re.MULTILINE)
_SIGNATURE = re.compile(r"(?i)(oauth_|x-amz-|x-goog-)?(signature|nonce)")
_SIGNED_TIME = re.compile(r"(?i)(oauth_)?timestamp|x-(amz|goog)-(date|expires)")

Bytes = bytes | mmap.mmap


def without_marks_of_one_try(payload: Object) -> Object:
    """Leave out a message's id, a URL's signature and a mail's stamps. It may be malformed."""
    message: Any = payload.get("json")
    body = payload.get("body")
    if message is None and isinstance(body, str) and ('"jsonrpc"' in body or '"raw"' in body):
        with suppress(ValueError):
            message = parse(body)
    match message:
        case {"jsonrpc": "2.0", "method": str(), "id": _}:
            params = message.get("params")
            params = params | {"_meta": None} if isinstance(params, dict) else params
            payload = payload | {"body": None, "json": message | {"id": None, "params": params}}
        case {"raw": str(raw)} if mail := _hash_of_mail(raw):
            payload = payload | {"body": None, "json": message | {"raw": mail}}
        case {"message": {"raw": str(raw)} as inner} if mail := _hash_of_mail(raw):
            payload = payload | {"body": None, "json": message | {"message": inner | {"raw": mail}}}
    return _without_signature(payload)


def _hash_of_mail(raw: str) -> str | None:
    """Of a mail in base64, as Gmail takes it. None if it has no boundary and no stamp."""
    with suppress(ValueError):
        mail = base64.urlsafe_b64decode(raw + "==")
        head, *body = re.split(rb"(?<=\n)\r?\n", mail, maxsplit=1)
        if _STAMP.search(head) or _DECLARATION.search(head):
            # A longer boundary is folded onto a line of its own.
            mail = b"\n".join([b" ".join(_STAMP.sub(b"", head).split()), *body])
            return _hash_without(_boundaries([mail]), mail)
    return None


def _without_signature(payload: Object) -> Object:
    address, _, query = str(payload.get("url")).partition("?")
    params = payload["params"] if isinstance(payload.get("params"), dict) else {}
    pairs = [(pair.partition("=")[0], pair) for pair in query.split("&")]
    names = [*params, *(name for name, _ in pairs)]
    if not any(map(_SIGNATURE.fullmatch, names)):
        return payload
    kept = {it for it in names if not (_SIGNATURE.fullmatch(it) or _SIGNED_TIME.fullmatch(it))}
    url = address + "?" + "&".join(pair for name, pair in pairs if name in kept)
    unsigned = {name: value for name, value in params.items() if name in kept}
    return payload | {"url": url} | ({"params": unsigned} if params else {})


def without_boundaries(payload: Object, blobs: BlobStore) -> Object:
    """A multipart request with a hash in place of its body, and no boundary in that or its type.

    Libraries draw a new one for each try, also for a nested part. The payload may be malformed.
    """
    headers = payload["headers"] if isinstance(payload.get("headers"), dict) else {}
    body, parts = payload.get("body"), payload.get("parts")
    name = next((name for name in headers if name.lower() == "content-type"), "")
    media_type = headers[name] if name else isinstance(body, dict) and body.get("mime")
    if not (isinstance(media_type, str) and _MIME.match(media_type)):
        return payload
    with suppress(EffectError, KeyError, TypeError), ExitStack() as opened:
        values = [part[field] for part in parts for field in ("head", "body")] if parts else [body]
        contents = [_content(value, blobs, opened) for value in (media_type, *values)]
        boundaries = _boundaries(contents)
        hashes = [_hash_without(boundaries, content) for content in contents]
        same = {"headers": {**headers, name: hashes[0]}, "body": hashes[1:], "parts": None}
        return payload | same
    return payload


def _content(value: Any, blobs: BlobStore, opened: ExitStack) -> Bytes:
    if isinstance(value, str):
        return value.encode()
    path = blobs.path(value["__blob"])
    if not path.stat().st_size:
        return b""
    with path.open("rb") as file:
        return opened.enter_context(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))


def _boundaries(contents: list[Bytes]) -> re.Pattern[bytes]:
    """Matches each boundary where it is declared, and where it parts the body."""
    declared: dict[bytes, None] = {}
    for content in contents:
        for found in _DECLARATION.finditer(content):
            if len(declared) == _MOST_BOUNDARIES:
                break
            declared[found[1] or found[2]] = None
    # An uploaded text may well say "boundary=3", and that is part of what is sent.
    used = [
        boundary
        for number, boundary in enumerate(declared)
        if number == 0 or any(content.find(b"\n--" + boundary) >= 0 for content in contents)
    ]
    either = b"|".join(map(re.escape, sorted(used, key=len, reverse=True))) or b"(?!)"
    return re.compile(rb'(?:--|(?i:boundary)\s*=\s*"?)(?:%b)"?' % either)


def _hash_without(boundaries: re.Pattern[bytes], content: Bytes) -> str:
    digest, start = hashlib.sha256(), 0
    with memoryview(content) as view:
        for found in boundaries.finditer(content):
            digest.update(view[start : found.start()])
            digest.update(b"\0boundary\0")
            start = found.end()
        digest.update(view[start:])
    return digest.hexdigest()
