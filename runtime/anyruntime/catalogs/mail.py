"""Reads a mail message into flags, and builds one from them."""

import base64
import re
from email import message_from_bytes, policy
from email.errors import ObsoleteHeaderDefect
from email.header import Header
from email.message import Message
from email.utils import formataddr
from typing import Any

MAX_HEADER = 16_384
MAX_HEAD = 65_536
MAX_PARAMETERS = 2_000
_ADDRESS = re.compile(r"[\w.+'=/&#$*^`{|}~?-]+@[a-z0-9-]+(\.[a-z0-9-]+)*", re.ASCII | re.IGNORECASE)
_RECIPIENTS = ("to", "cc", "bcc")
_TEXT_HEADERS = ("subject", "in-reply-to", "references")
_KNOWN_HEADERS = {
    *_RECIPIENTS,
    *_TEXT_HEADERS,
    *("from", "reply-to", "date", "message-id", "mime-version", "content-language"),
    *("content-type", "content-transfer-encoding", "content-disposition"),
}
# These say something about a message, and no server takes a recipient from them.
_REMARKS = {
    *("user-agent", "organization", "comments", "keywords", "importance", "priority"),
    *("sensitivity", "precedence", "auto-submitted", "accept-language", "thread-topic"),
    *("thread-index", "content-description", "content-id", "list-id"),
}
# Relays and filters take recipients from such headers as X-Rcpt-To and X-MC-BccAddress.
_ROUTING_NAME = re.compile(
    r"\b(to|cc)\b|bcc|rcpt|recipient|receiver|envelope|forward|redirect|resent|deliver|smtp"
)
_HARMLESS_DEFECTS = ("period in 'phrase'", "comment found without atom")
# Unlike the library's parser, this carries on after a malformed line, as a mail server may.
_HEADER = re.compile(r"^([^\s:]+)[ \t]*:(.*(?:\n[ \t].*)*)", re.MULTILINE)
_CONTENT_HEADER = re.compile(rb"^content-.*(?:\n[ \t].*)*", re.MULTILINE | re.IGNORECASE)

_PLAIN_TEXT = "MIME-Version: 1.0\nContent-Type: text/plain; charset=utf-8\n"
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029]")


def decode_mail(raw: str) -> dict[str, Any] | None:
    """What a base64url message says, or None when it is not base64."""
    mail = read_base64(raw)
    if mail is None:
        return None
    return {
        "from": ", ".join(mail.addresses["from"]),
        **{name: mail.addresses[name] for name in _RECIPIENTS},
        "subject": mail.texts["subject"],
        "body": mail.body,
        "attachments": mail.attachments,
    }


def read_base64(raw: object) -> "Mail | None":
    if not isinstance(raw, str):
        return None
    text = "".join(raw.split()).rstrip("=")
    try:
        return Mail(base64.b64decode(text + "=" * (-len(text) % 4), b"-_", validate=True))
    except ValueError:
        return None


def parse_addresses(text: str) -> list[tuple[str, str]] | None:
    """Names and addresses, or None unless every mail server would find just these."""
    header = _parse_header("to", text)
    # "Ana M. Ruiz" should be in quotes, but every reader must accept it (RFC 5322, section 4.1).
    if header is None or not all(
        isinstance(defect, ObsoleteHeaderDefect) and str(defect) in _HARMLESS_DEFECTS
        for defect in header.defects
    ):
        return None
    found = [(address.display_name, address.addr_spec) for address in header.addresses]
    # An address must stand in the text itself: the library would also decode one from =?...?=.
    plain = all(_ADDRESS.fullmatch(it) and it in text and "=?" not in it for _, it in found)
    return found if plain else None


def _parse_header(name: str, text: str) -> Any:
    if len(text) > MAX_HEADER:
        return None
    try:
        return policy.default.header_factory(name, text)
    except Exception:  # On malformed input it raises IndexError, AttributeError and more.
        return None


def _parse_message(content: bytes) -> Message:
    # The library takes quadratic time over a header's parameters.
    headers = _CONTENT_HEADER.findall(content.replace(b"\r\n", b"\n").replace(b"\r", b"\n"))
    if sum(header.count(b";") for header in headers) > MAX_PARAMETERS:
        raise ValueError("too many MIME parameters")
    return message_from_bytes(content)


class Mail:
    """A raw message, read for its recipients and its subject."""

    def __init__(self, content: bytes) -> None:
        self.clear = True
        """Nothing in it is malformed, repeated or beyond what the flags show."""
        self.attachments: list[dict[str, Any]] = []
        self._budget = MAX_HEAD
        headers = self._headers(content)
        self.addresses = {
            name: [
                address
                for key, text in headers
                if key.removeprefix("resent-") == name
                for address in self._addresses(text)
            ]
            for name in (*_RECIPIENTS, "from", "reply-to")
        }
        self.texts = {
            name: "\n".join(self._text(text) for key, text in headers if key == name)
            for name in _TEXT_HEADERS
        }
        try:
            parts = [self._part(part) for part in _parse_message(content).walk()]
        except (RecursionError, ValueError, LookupError, TypeError):
            self.clear = False
            parts = [content.decode(errors="replace")]
        self.body = "\n\n".join(filter(None, parts))

    def flags(self) -> dict[str, Any]:
        """The flags that it sets."""
        addresses = {name: [it.lower() for it in found] for name, found in self.addresses.items()}
        everyone = (address for name in _RECIPIENTS for address in addresses[name])
        flags = {
            **addresses,
            **self.texts,
            "from": ", ".join(addresses["from"]),
            "body": self.body,
            "recipients": list(dict.fromkeys(everyone)),
            "attachments": [attachment["name"] for attachment in self.attachments],
        }
        return {name: value for name, value in flags.items() if value}

    def _headers(self, content: bytes) -> list[tuple[str, str]]:
        head = re.split(rb"\r\n\r\n|\n\n", content, maxsplit=1)[0].decode(errors="replace")
        endings = set(re.findall(r"\r\n|\r|\n", head))
        self.clear &= endings in (set(), {"\n"}, {"\r\n"}) and "\0" not in head
        headers = [
            (name.lower(), text.replace("\n", "").strip())
            for name, text in _HEADER.findall(re.sub(r"\r\n?", "\n", head))
        ]
        names = [name for name, text in headers if not self._is_remark(name, text)]
        self.clear &= set(names) <= _KNOWN_HEADERS and len(set(names)) == len(names)
        return headers

    def _is_remark(self, name: str, text: str) -> bool:
        """Whether neither a header's name nor its value could add a recipient."""
        is_private = name.startswith("x-") and not _ROUTING_NAME.search(name.replace("_", "-"))
        return (is_private or name in _REMARKS) and "@" not in text + self._text(text)

    def _affords(self, text: str) -> bool:
        """The library's header parser is slow, so a huge message gets only so much of it."""
        self._budget -= len(text) + 1
        return self._budget > 0

    def _addresses(self, text: str) -> list[str]:
        affordable = self._affords(text)
        found = parse_addresses(text) if affordable else None
        if found is not None:
            return [address for _, address in found]
        self.clear = False
        header = _parse_header("to", text) if affordable else None
        guessed = [address.addr_spec for address in header.addresses] if header else []
        words = [word for word in re.split(r"""[\s<>,;:"()]+""", text) if "@" in word]
        return list(dict.fromkeys(map(_encodable, words + guessed))) or [text]

    def _text(self, text: str) -> str:
        header = _parse_header("subject", text) if self._affords(text) else None
        self.clear &= header is not None
        return text if header is None else _encodable(str(header))

    def _part(self, part: Message) -> str:
        """Its text. Anything else goes on the list of attachments."""
        payload = part.get_payload(decode=True)
        self.clear &= not part.defects
        if not isinstance(payload, bytes):
            if part.get_content_maintype() == "message":
                self._attach(
                    part,
                    sum(len(str(it.get_payload())) for it in part.walk() if not it.is_multipart()),
                )
            around = (text.strip() for text in (part.preamble, part.epilogue) if text)
            return _encodable("\n".join(filter(None, around)))
        textual = part.get_content_maintype() in ("text", "multipart")
        attached = part.get_content_disposition() == "attachment"
        if attached or part.get_filename() or not textual:
            self._attach(part, len(payload))
        if attached or not textual:
            return ""
        try:
            text = payload.decode(part.get_content_charset() or "utf-8")
        except (LookupError, ValueError):
            self.clear = False
            text = payload.decode(errors="replace")
        return _encodable(text).replace("\r\n", "\n").rstrip("\n")

    def _attach(self, part: Message, size: int) -> None:
        name = self._text(_encodable(part.get_filename() or ""))
        mime = _encodable(part.get_content_type())
        self.attachments.append({"name": name or "(unnamed)", "mime": mime, "bytes": size})


def _encodable(text: str) -> str:
    return text.encode(errors="replace").decode()


def compose_mail(flags: dict[str, Any]) -> str:
    """The message in base64url. Raises ValueError for a value that a header cannot hold."""
    head = ""
    for name, value in flags.items():
        if name == "body":
            continue
        texts = value if isinstance(value, list) else [value]
        if any(map(_CONTROL.search, texts)):
            raise ValueError(f"--{name} cannot have a line break or another control character")
        if name == "subject":
            encoded = _subject(value)
        elif name in ("in-reply-to", "references"):
            encoded = _message_ids(name, value)
        else:
            encoded = ",\n ".join(mailbox for text in texts for mailbox in _mailboxes(name, text))
        head += f"{name.title()}: {encoded}\n"
    text = re.sub(r"\r?\n", "\r\n", flags.get("body", ""))
    body = base64.encodebytes(text.encode()).decode()
    message = f"{head}{_PLAIN_TEXT}Content-Transfer-Encoding: base64\n\n{body}"
    return base64.urlsafe_b64encode(message.replace("\n", "\r\n").encode()).decode()


def _subject(text: str) -> str:
    if text.isascii() and "=?" not in text and len(text) < 900:
        return text
    return Header(text, "utf-8", header_name="Subject").encode()


def _message_ids(name: str, text: str) -> str:
    if not text.isascii() or "=?" in text:
        raise ValueError(f"--{name} takes message ids such as <id@example.com>")
    return "\n ".join(text.split())


def _mailboxes(name: str, text: str) -> list[str]:
    found = parse_addresses(text)
    if not found or any(_CONTROL.search(label) for label, _ in found):
        raise ValueError(f"--{name} takes addresses such as ana@example.com, not {text!r}")
    return [formataddr(mailbox) for mailbox in found]
