"""Secrets that a program wrote into a call which cannot be made, where no mask has caught them."""

import re
from typing import Any

from anyruntime.model.masks import MASK

SECRET_HEADERS = frozenset(
    {"authorization", "proxy-authorization", "cookie", "x-api-key", "api-key", "x-goog-api-key"}
)
PASSWORD_IN_URL = re.compile(r"^(\s*\w+://[^/?#:@]*:)[^/?#]*@")

_SECRET_FIELDS = SECRET_HEADERS | {"auth", "cookies", "client_secret", "env", "credential"}
_KEY = re.compile(r"[^\w.@+-]|^(?!(llm|connector|mcp|local)\.)(?=.*\d).*[A-Za-z0-9]{16}")
_NO_LOGIN = re.compile(r"[^=]+=(.{0,5}|[A-Za-z][a-z]{1,9})|(?i:[^=]*[cx]srf)[^=]*=.*")


def login_cookies(header: str) -> list[str]:
    """Give each `name=value` but for plain settings, and the tokens that pages show anyway."""
    cookies = (it.strip() for it in header.split(";"))
    return [it for it in cookies if it and not _NO_LOGIN.fullmatch(it)]


def is_like_a_key(ref: object) -> bool:
    """It was given as a credential's ref, but is more likely the secret itself."""
    return not isinstance(ref, str) or bool(_KEY.search(ref[:1000]))


def without_secrets(payload: Any, field: str = "") -> Any:
    """For the record of a refused call, whose effect or fields may be misspelt."""
    match payload:
        case dict() if field == "credential":
            kept = {"header", "prefix", "about", "in"}
            kept |= set() if is_like_a_key(payload.get("ref")) else {"ref"}
            return {name: item if name in kept else MASK for name, item in payload.items()}
        case _ if payload and field in _SECRET_FIELDS:
            return dict.fromkeys(payload, MASK) if isinstance(payload, dict) else MASK
        case dict():
            return {
                name: without_secrets(item, name.strip().lower()) for name, item in payload.items()
            }
        case [str(name), value] if name.lower() in SECRET_HEADERS:
            return [name, without_secrets(value, name.lower())]
        case list():
            return [without_secrets(item) for item in payload]
        case str():
            return PASSWORD_IN_URL.sub(rf"\1{MASK}@", payload)
    return payload
