"""Builds a message from flags. No date, id or boundary, so that equal flags give equal bytes."""

import base64
import re
from email.header import Header
from email.utils import formataddr
from typing import Any

from anyruntime.catalogs.mail import parse_addresses

_PLAIN_TEXT = "MIME-Version: 1.0\nContent-Type: text/plain; charset=utf-8\n"
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029]")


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
