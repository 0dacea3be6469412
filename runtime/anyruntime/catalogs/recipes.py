"""Commands that must read before they know what to send, or what to answer."""

import base64
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple, TypeVar

import msgspec

from anyruntime.catalogs.leaf import Field, Leaf

T = TypeVar("T")
Values = dict[str, Any]

_FORWARDED_HEADERS = ("From", "Date", "Subject", "To", "Cc")


class Unread(Exception):
    """A recipe can go no further until this command line of its catalog has been run."""

    def __init__(self, argv: list[str]) -> None:
        self.argv = argv


class RecipeReader:
    """Gives a recipe the answers that have been read for it so far. It sends nothing."""

    def __init__(self, answer_to: Callable[[list[str]], Any]) -> None:
        self._answer_to = answer_to

    def __call__(self, command: str, flags: Values, shape: type[T]) -> T:
        given = (f"--{name}={value}" for name, value in flags.items() if value is not None)
        argv = [*command.split(), *given]
        if (answer := self._answer_to(argv)) is None:
            raise Unread(argv)
        try:
            return msgspec.convert(answer, shape)
        except msgspec.ValidationError as error:
            raise ValueError(f"`{command}` gave an answer of another form: {error}") from None


class RecipeResult(NamedTuple):
    values: Values
    """Of a write, the flags to send. Of a read, its whole answer."""
    headers: Mapping[str, str] = {}


class Recipe(NamedTuple):
    """The steps of one such command, and what it needs of its catalog."""

    steps: Callable[[Values, RecipeReader], RecipeResult]
    """Raises Unread, or ValueError when what was read rules the command out."""
    writes: bool
    reads: tuple[str, ...]
    required: tuple[str, ...]
    inputs: tuple[Field, ...]
    """Flags of its own, which have no place in the request."""
    takes: tuple[str, ...] = ()
    """The flags of the request that argv may give, besides those in its path."""
    sets: tuple[str, ...] = ()


class _MessageHeader(msgspec.Struct):
    """One header of a message, already decoded."""

    name: str
    value: str = ""


class _Content(msgspec.Struct, rename="camel"):
    """A part's bytes in base64url, or the id to fetch them by."""

    data: str = ""
    attachment_id: str | None = None


class _Part(msgspec.Struct, rename="camel"):
    """A MIME part, as Gmail lays it out."""

    mime_type: str = ""
    filename: str = ""
    headers: list[_MessageHeader] = []
    body: _Content = msgspec.field(default_factory=_Content)
    parts: list["_Part"] = []

    def header(self, name: str) -> str:
        values = (each.value for each in self.headers if each.name.lower() == name.lower())
        return " ".join(next(values, "").split())

    def walk(self) -> Iterator["_Part"]:
        """An attached message counts as one file."""
        yield self
        for part in () if self.filename else self.parts:
            yield from part.walk()


class _Message(msgspec.Struct, rename="camel"):
    """The answer of `messages get`."""

    payload: _Part
    thread_id: str | None = None


class _Profile(msgspec.Struct, rename="camel"):
    """The answer of `profile`."""

    email_address: str = ""


class _Event(msgspec.Struct, rename="camel"):
    """The answer of `events get`."""

    attendees: list[dict[str, Any]] = []
    attendees_omitted: bool = False
    etag: str | None = None


def _message(values: Values, read: RecipeReader, view: str) -> _Message:
    flags = {"user": values.get("user"), "id": values["id"], "format": view}
    return read("messages get", flags, _Message)


def _reply(values: Values, read: RecipeReader) -> RecipeResult:
    message = _message(values, read, "metadata")
    head = message.payload
    to = _mailboxes(head, "Reply-To") or _mailboxes(head, "From")
    if not to:
        raise ValueError("the message has no sender to reply to")
    copied: dict[str, str] = {}
    if values.get("all"):
        own = read("profile", {"user": values.get("user")}, _Profile).email_address.lower()
        everyone = _mailboxes(head, "To") | _mailboxes(head, "Cc")
        copied = {key: text for key, text in everyone.items() if key != own and key not in to}
    answered = head.header("Message-ID")
    earlier = head.header("References") or head.header("In-Reply-To")
    letter = {
        "to": list(to.values()),
        "cc": list(copied.values()),
        "subject": _prefixed("Re", "re", head.header("Subject")),
        "in-reply-to": answered,
        "references": f"{earlier} {answered}".strip(),
        "thread-id": message.thread_id,
    }
    return RecipeResult({name: value for name, value in letter.items() if value})


def _mailboxes(head: _Part, name: str) -> dict[str, str]:
    """By address in lower case, each as `--to` takes it."""
    from email.utils import formataddr

    from anyruntime.catalogs.mail import parse_addresses

    if (found := parse_addresses(head.header(name))) is None:
        raise ValueError(
            f"the message's {name} is not a plain list of addresses: {head.header(name)[:200]!r}. "
            "Use `messages send` with --to and --thread-id"
        )
    return {address.lower(): formataddr((label, address)) for label, address in found}


def _prefixed(prefix: str, spellings: str, subject: str) -> str:
    return f"{prefix}: {re.sub(rf'(?i)^(?:(?:{spellings}) ?: ?)+', '', subject)}".rstrip()


def _forward(values: Values, read: RecipeReader) -> RecipeResult:
    head = _message(values, read, "full").payload
    quoted = "\n".join(f"{name}: {it}" for name in _FORWARDED_HEADERS if (it := head.header(name)))
    pieces = (
        values.get("body"),
        f"---------- Forwarded message ----------\n{quoted}",
        _text(head, values, read),
    )
    subject = _prefixed("Fwd", "fwd?", head.header("Subject"))
    return RecipeResult({"subject": subject, "body": "\n\n".join(filter(None, pieces))})


def _text(head: _Part, values: Values, read: RecipeReader) -> str:
    from w3lib import html

    def texts(mime: str) -> Iterator[str]:
        for part in head.walk():
            if part.mime_type == mime and not part.filename:
                yield _decoded(_bytes(_data(part, values, read)), part.header("Content-Type"))

    if plain := "\n\n".join(texts("text/plain")):
        return plain
    page = html.remove_tags_with_content("\n".join(texts("text/html")), ("head", "script", "style"))
    page = re.sub(r"(?i)<br\b[^<>]*>|</(?:p|div|li|tr|h\d)>", "\n", html.remove_comments(page))
    return html.replace_entities(html.remove_tags(page)).strip()


def _decoded(content: bytes, content_type: str) -> str:
    from w3lib.encoding import html_to_unicode

    try:
        return content.decode()  # Gmail may recode a part, and leave its header as it was.
    except UnicodeDecodeError:
        return html_to_unicode(content_type, content)[1]


def _data(part: _Part, values: Values, read: RecipeReader) -> str:
    if part.body.attachment_id is None:
        return part.body.data
    flags = {"user": values.get("user"), "message-id": values["id"], "id": part.body.attachment_id}
    return read("attachments get", flags, _Content).data


def _bytes(data: str) -> bytes:
    return base64.urlsafe_b64decode(data + "=" * (-len(data) % 4))


def _attachments(values: Values, read: RecipeReader) -> RecipeResult:
    files = [part for part in _message(values, read, "full").payload.walk() if part.filename]
    chosen = [
        (index, part)
        for index, part in enumerate(files, 1)
        if values.get("index", index) == index
        and values.get("name", part.filename) == part.filename
    ]
    if not chosen and values.keys() & {"index", "name"}:
        listed = ", ".join(f"{index} {part.filename!r}" for index, part in enumerate(files, 1))
        raise ValueError(f"no attachment fits; the message has {listed or 'none'}")
    found = []
    for index, part in chosen:
        content = _bytes(_data(part, values, read))
        about = {"index": index, "name": part.filename, "mime": part.mime_type}
        found.append({**about, "size": len(content), "data": base64.b64encode(content).decode()})
    return RecipeResult({"attachments": found})


def _respond(values: Values, read: RecipeReader) -> RecipeResult:
    event = read(
        "events get", {"calendar": values.get("calendar"), "event": values["event"]}, _Event
    )
    if not any(attendee.get("self") for attendee in event.attendees):
        raise ValueError("this calendar is not among the event's attendees, so it cannot respond")
    answer = {"responseStatus": values["status"]}
    answer |= {"comment": values["comment"]} if "comment" in values else {}
    attendees = [each | answer if each.get("self") else each for each in event.attendees]
    sent: Values = {"attendees": attendees, "send-updates": "all"}
    sent |= {"attendees-omitted": True} if event.attendees_omitted else {}
    # The list replaces the event's own, which may have changed by the time that it is approved.
    return RecipeResult(sent, {"If-Match": event.etag} if event.etag else {})


_ID = Field("id", "input", help="The message.")
RECIPES = {
    "gmail-reply": Recipe(
        _reply,
        writes=True,
        reads=("messages get", "profile"),
        required=("id",),
        inputs=(_ID, Field("all", "input", type="boolean", help="Copy its To and Cc, less you.")),
        takes=("body",),
        sets=("to", "thread-id"),
    ),
    "gmail-forward": Recipe(
        _forward,
        writes=True,
        reads=("messages get", "attachments get"),
        required=("id", "to"),
        inputs=(_ID,),
        takes=("to", "cc", "bcc", "body"),
    ),
    "gmail-attachments": Recipe(
        _attachments,
        writes=False,
        reads=("messages get", "attachments get"),
        required=("id",),
        inputs=(
            Field("name", "input", help="Only files of this name."),
            Field("index", "input", type="integer", help="Only this file, counting from 1."),
        ),
    ),
    "calendar-respond": Recipe(
        _respond,
        writes=True,
        reads=("events get",),
        required=("event", "status"),
        inputs=(
            Field("status", "input", choices=("accepted", "declined", "tentative")),
            Field("comment", "input"),
        ),
        sets=("attendees", "attendees-omitted", "send-updates"),
    ),
}


def recipe_named(name: str) -> Recipe:
    if name not in RECIPES:
        raise ValueError(f'there is no recipe "{name}"; there are {", ".join(RECIPES)}')
    return RECIPES[name]


def recipe_faults(leaf: Leaf, leaves: Mapping[tuple[str, ...], Leaf]) -> Iterator[str]:
    if leaf.spec.recipe is None:
        return
    recipe = recipe_named(leaf.spec.recipe)
    if recipe.writes != leaf.side_effect or leaf.spec.kind != "request":
        yield f"its recipe needs a route, and side_effect = {str(recipe.writes).lower()}"
    for name in {*recipe.takes, *recipe.sets} - leaf.fields.keys():
        yield f'its recipe needs the flag "{name}"'
    for name in set(recipe.required) - set(leaf.needed):
        yield f'its recipe needs "{name}" in its route or in required'
    for command in recipe.reads:
        read = leaves.get(tuple(command.split()))
        if read is None or read.side_effect or read.spec.recipe:
            yield f'its recipe needs the command "{command}", as a plain read'
