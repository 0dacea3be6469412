"""Protocols that send everything by POST: git, MCP, and the package registries' look-ups.

Their reads pass as a GET does. Their writes get a title, and a refusal that their clients can show.
A server may act on a POST whatever its body says, so a read is known by its path as well.
"""

import json
import re
import zlib
from contextlib import suppress
from typing import Any, NamedTuple

from msgspec.structs import replace

from anyruntime.config import UserConfig
from anyruntime.effects.http.replies import SERVER_SENT_EVENTS, at, documents_in
from anyruntime.effects.http.request import OutgoingRequest
from anyruntime.model.facts import Facts
from anyruntime.model.outcome import outcome_of_result, shows_nothing_ran
from anyruntime.model.record import Outcome
from anyruntime.model.values import Object, dumps
from anyruntime.store.blobs import BlobStore

MCP_SESSION = "mcp-session-id"

_START_BYTES = 4 * 1024 * 1024
"""What is read of a body to tell what it is: enough for a push of 20,000 refs."""
_FLUSH = b"0000"
_FETCH = re.compile(rb"[0-9a-f]{4}(want |command=(ls-refs|fetch|bundle-uri|object-info))|0000\Z")
_UPDATE = re.compile(r"([0-9a-f]{40}|[0-9a-f]{64}) ([0-9a-f]{40}|[0-9a-f]{64}) (\S+)\n?")
_LONGEST_PACKET = 995
_MOST_ROWS = 50
_LOOK_UPS = re.compile(
    r"[^/]+(/.*)?/-/npm/v1/security/(advisories/bulk|audits|audits/quick)"
    r"|api\.osv\.dev/v1/query(batch)?"
    r"|packagist\.org/api/security-advisories/?"
    r"|huggingface\.co/api/(models|datasets|spaces)/[^/]+(/[^/]+)?/paths-info/[^/]+"
)
_MCP_PATH = re.compile(r".*[/_-]mcp/?")
_MCP_READS = re.compile(
    r"initialize|ping|server/discover|logging/setLevel|completion/complete|subscriptions/listen"
    r"|(tools|prompts|resources|resources/templates|tasks)/list|(prompts|tasks)/get|tasks/result"
    r"|resources/(read|subscribe|unsubscribe)|notifications/[\w/]+"
)


class RefUpdate(NamedTuple):
    old: str
    new: str
    ref: str

    @property
    def is_deletion(self) -> bool:
        return not self.new.strip("0")

    @property
    def name(self) -> str:
        return re.sub("^refs/tags/", "tag ", self.ref.removeprefix("refs/heads/"))

    def __str__(self) -> str:
        if self.is_deletion:
            return f"{self.name}: deleted"
        if not self.old.strip("0"):
            return f"{self.name}: new, at {self.new[:10]}"
        return f"{self.name}: from {self.old[:10]} to {self.new[:10]}"


class GitPush(NamedTuple):
    """What a push says before its pack."""

    repository: str
    updates: list[RefUpdate]
    capabilities: list[str]
    options: list[str]

    def described(self, facts: Facts) -> Facts:
        only_deletes = all(each.is_deletion for each in self.updates)
        wording = (
            "Delete {refs} from {repository}" if only_deletes else "Push {refs} to {repository}"
        )
        names = [
            f"{each.name} (deleted)" if each.is_deletion and not only_deletes else each.name
            for each in self.updates
        ]
        # Deletions first, so that a long list cannot hide one.
        ordered = sorted(self.updates, key=lambda each: not each.is_deletion)
        rows = list(map(str, ordered[:_MOST_ROWS]))
        if hidden := ordered[_MOST_ROWS:]:
            rows.append(f"and {len(hidden):,} more")
        details = [("repo", self.repository), ("refs", "\n".join(rows))]
        if self.options:
            details.append(("options", "\n".join(self.options)))
        named = {"refs": names, "repository": self.repository}
        moves = any(each.old.strip("0") and not each.is_deletion for each in self.updates)
        return replace(
            facts,
            subject=facts.request and replace(facts.request, encodes="push", texts=(), named=named),
            wording=wording,
            details=tuple(details),
            hint="git does not say whether a push is forced." if moves else "",
        )

    def made_up_reply(self, refusal: str | None) -> tuple[str, bytes]:
        """The type and body of a server's report that it refused each ref, or that it took it."""
        why = " ".join((refusal or "").split())[:500]
        lines = [f"ng {each.ref} {why}" if why else f"ok {each.ref}" for each in self.updates]
        report = b"".join(_packet(f"{line}\n".encode()) for line in ["unpack ok", *lines]) + _FLUSH
        if {"side-band", "side-band-64k"} & set(self.capabilities):
            starts = range(0, len(report), _LONGEST_PACKET)
            pieces = (b"\1" + report[start : start + _LONGEST_PACKET] for start in starts)
            report = b"".join(map(_packet, pieces)) + _FLUSH
        return "application/x-git-receive-pack-result", report

    def failure_in(self, output: Object) -> tuple[Outcome, str] | None:
        """Why the server refused every ref, if it did. It answers 200 all the same."""
        text = output["body"] if isinstance(output["body"], str) else ""
        reasons = re.findall(r"[0-9a-f]{4}ng refs/\S+ (.*)", text)
        return ("failed", reasons[0]) if len(reasons) == len(self.updates) else None


class McpToolRequest(NamedTuple):
    """A `tools/call` that a client sends to its server over HTTP."""

    id: object
    tool: str
    has_version: bool

    def described(self, facts: Facts) -> Facts:
        subject = facts.request and replace(facts.request, named={"tool": self.tool})
        return replace(facts, subject=subject, wording="Call the MCP tool {tool} at {host}")

    def made_up_reply(self, refusal: str | None) -> tuple[str, bytes]:
        """A result, since an HTTP error would end the client's session and not reach its model."""
        text = refusal or "anyconsole: the call is queued, and will be sent once it is approved"
        result: Object = {"content": [{"type": "text", "text": text}], "isError": bool(refusal)}
        if self.has_version:
            result["resultType"] = "complete"
        reply = {"jsonrpc": "2.0", "id": self.id, "result": result}
        return "application/json", dumps(reply).encode()

    def failure_in(self, output: Object) -> tuple[Outcome, str] | None:
        """What a 200 says of a call that did not succeed, read as the relay reads it."""
        if output["status"] != 200 or not isinstance(output["body"], str):
            return None
        for fields in documents_in(output["body"]):
            if fields.get("id") == self.id and "method" not in fields:
                if "result" not in fields:
                    code, why = (at(fields, "error", name) for name in ("code", "message"))
                    outcome: Outcome = "failed" if shows_nothing_ran(code, why) else "unknown"
                    return outcome, str(why or "error")
                if outcome_of_result(fields["result"]) == "changed":
                    return None
                return "unknown", str(at(fields, "result", "content", 0, "text") or "no success")
        is_stream = SERVER_SENT_EVENTS in output["headers"].get("content-type", "")
        return ("unknown", "the stream ended without an answer") if is_stream else None


def is_read(config: UserConfig, request: OutgoingRequest, blobs: BlobStore) -> bool:
    """Whether a plain POST only looks something up."""
    url = request.url
    if _is_git(request, "upload-pack"):
        return bool(_FETCH.match(_start_of(request, blobs)))
    if _is_git(request, "receive-pack"):
        # Before a large push, git sends an empty one to see whether it must log in.
        return _start_of(request, blobs) == _FLUSH
    if url.path.endswith("/info/lfs/objects/batch") and not url.query:
        return _message_of(request).get("operation") == "download"
    if _LOOK_UPS.fullmatch(f"{url.host}{url.path}") and not url.query:
        return True
    is_named = any(server.url == str(url) for server in config.mcp.values())
    if is_named or _MCP_PATH.fullmatch(url.path) or "mcp" in url.host.split(".")[:-2]:
        return bool(_MCP_READS.fullmatch(str(_mcp_message_of(request).get("method"))))
    return False


def write_in(request: OutgoingRequest, blobs: BlobStore) -> GitPush | McpToolRequest | None:
    """Tell what a POST is in its own protocol, if that is one of ours."""
    if request.method != "POST":
        return None
    if _is_git(request, "receive-pack"):
        return _push_in(request, _start_of(request, blobs))
    match _mcp_message_of(request):
        case {"method": "tools/call", "id": id, "params": {"name": str(tool)} as params}:
            meta = params.get("_meta")
            has_version = isinstance(meta, dict) and any("protocolVersion" in key for key in meta)
            return McpToolRequest(id, tool, has_version)
    return None


def _is_git(request: OutgoingRequest, service: str) -> bool:
    return (
        request.header_values.get("content-type") == f"application/x-git-{service}-request"
        and request.url.path.endswith(f"/git-{service}")
        and not request.url.query
    )


def _start_of(request: OutgoingRequest, blobs: BlobStore) -> bytes:
    if request.blob_body:
        start = next(blobs.pieces(request.blob_body["__blob"], _START_BYTES), b"")
    else:
        start = request.content(blobs) or b""
    if request.header_values.get("content-encoding") != "gzip":
        return start
    with suppress(zlib.error):
        return zlib.decompressobj(zlib.MAX_WBITS | 16).decompress(start, _START_BYTES)
    return b""


def _push_in(request: OutgoingRequest, start: bytes) -> GitPush | None:
    """None unless every line is understood, so that a card never shows part of a push."""
    try:
        lines, end = _packets_at(start, 0)
        capabilities = next(line for line in lines if "\0" in line).partition("\0")[2]
        options = _packets_at(start, end)[0] if "push-options" in capabilities.split() else []
    except (ValueError, StopIteration):
        return None
    commands = (line.partition("\0")[0] for line in lines if not line.startswith("shallow "))
    found = [_UPDATE.fullmatch(command) for command in commands]
    updates = [RefUpdate(*each.groups()) for each in found if each]
    if not updates or len(updates) < len(found):
        return None
    path = request.url.path.removesuffix("/git-receive-pack").removesuffix(".git")
    return GitPush(f"{request.url.netloc.decode()}{path}", updates, capabilities.split(), options)


def _packets_at(data: bytes, at: int) -> tuple[list[str], int]:
    """Read git's packets up to a flush, and tell where that ends. Raises ValueError."""
    packets = []
    while (head := data[at : at + 4]) != _FLUSH:
        if (length := int(head, 16)) <= len(head):
            raise ValueError("not a packet")
        packets.append(data[at + 4 : at + length].decode())
        at += length
    return packets, at + 4


def _packet(data: bytes) -> bytes:
    return b"%04x%s" % (len(data) + 4, data)


def _mcp_message_of(request: OutgoingRequest) -> Object:
    # The protocol has every client accept events, which spares other requests from being parsed.
    if "text/event-stream" not in request.header_values.get("accept", ""):
        return {}
    message = _message_of(request)
    is_plain = message.keys() <= {"jsonrpc", "id", "method", "params"}
    return message if is_plain and message.get("jsonrpc") == "2.0" else {}


def _message_of(request: OutgoingRequest) -> Object:
    message: Any = request.payload.json
    if isinstance(body := request.payload.body, str) and message is None:
        with suppress(ValueError, RecursionError):
            message = json.loads(body, object_pairs_hook=_without_repeats)
    return message if isinstance(message, dict) else {}


def _without_repeats(pairs: list[tuple[str, Any]]) -> Object:
    """Servers disagree about which of two members of one name counts."""
    if len(members := dict(pairs)) < len(pairs):
        raise ValueError("a name is repeated")
    return members
