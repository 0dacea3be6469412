"""An inverse goes out as whoever made the write, or not at all."""

import re

from anyruntime.auth.misplaced import PASSWORD_IN_URL, SECRET_HEADERS
from anyruntime.auth.stand_ins import PREFIX
from anyruntime.effects.undo.evidence import Exchange
from anyruntime.effects.undo.steps import Skip
from anyruntime.model.masks import MASK
from anyruntime.model.values import Object

_ABOUT_ONE_REQUEST = re.compile(
    r"^(accept|content-|if-|connection$|expect$|host$|transfer-encoding$|user-agent$)"
    r"|idempoten|request-?id|trace|nonce|signature|digest|date$|timestamp"
)
_UNKNOWN_ACCOUNT = (
    "it was not sent with a key that anyconsole holds, so its inverse would go as another account"
)


def as_its_author(write: Exchange, request: Object) -> Object:
    """`request`, as its catalog makes it, with the key and the headers that `write` had."""
    is_command = write.record.name == "tool.run"
    sent: Object = write.facts.binding["request"] if is_command else write.payload
    if not is_command and (credential := _credential(write, request.get("credential"))):
        request = request | {"credential": credential}
    # Any other header may say whose request it is, as `Sudo` or a tenant's id does.
    usual: Object = request.get("headers") or {}
    kept = {
        name.lower(): value
        for name, value in (sent.get("headers") or {}).items()
        if isinstance(value, str)
        and PREFIX not in value
        and name.lower() not in SECRET_HEADERS
        and not _ABOUT_ONE_REQUEST.search(name.lower())
    }
    if any(MASK in value for value in kept.values()):
        raise Skip(_UNKNOWN_ACCOUNT)
    headers = {name.lower(): value for name, value in usual.items()}
    return request if kept.items() <= headers.items() else request | {"headers": headers | kept}


def _credential(write: Exchange, usual: Object | None) -> Object | None:
    """For the inverse of a raw request. `usual` is the catalog's own."""
    if named := write.payload.get("credential"):
        return dict(named)
    stand_in, headers = write.record.meta.credential, write.payload.get("headers") or {}
    if usual:
        if not stand_in:
            raise Skip(_UNKNOWN_ACCOUNT)
        return usual | {"ref": stand_in.ref}
    if stand_in:
        tool = write.catalog.spec.id
        raise Skip(f"its catalog does not say where a key goes; give [tools.{tool}] a credential")
    in_header = any(name.lower() in SECRET_HEADERS for name in headers)
    in_url = PASSWORD_IN_URL.match(write.payload["url"])
    if in_header or in_url or write.facts.binding.get("account"):
        raise Skip(_UNKNOWN_ACCOUNT)
    return None
