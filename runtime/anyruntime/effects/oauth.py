"""`oauth.*`: a program asks for an account, and never sees a token, a code or a consent URL."""

from typing import Annotated

import msgspec
from msgspec.structs import replace

from anyruntime.auth.accounts import clean_scopes
from anyruntime.auth.providers import Provider, find_provider, ref_of
from anyruntime.auth.scrub import Scrubber
from anyruntime.auth.vault import KeyringUnusable
from anyruntime.call import Call
from anyruntime.effects.accounts import RunAccounts, as_effect_errors
from anyruntime.effects.http.credentials import Credentials
from anyruntime.effects.registry import effect
from anyruntime.environment import Environment
from anyruntime.model.errors import EffectError, Halt
from anyruntime.model.facts import Facts, Flag
from anyruntime.model.masks import MASK
from anyruntime.model.runs import RunSummary
from anyruntime.model.values import Object
from anyruntime.store import intents
from anyruntime.store.database import Store

_DEFAULT_SECONDS = 120
_LONGEST_SECONDS = 300
_CONNECTING = "Ask for consent, unless the account has these scopes"


class Which(msgspec.Struct):
    """The account that an `oauth.*` call is about."""

    provider: str
    account: str | None = None

    @property
    def ref(self) -> str:
        return ref_of(self.provider, self.account)


class Connect(Which):
    """The payload of `oauth.connect`."""

    scopes: list[str] | None = None
    timeout: Annotated[float, msgspec.Meta(gt=0)] | None = None
    client_id: Annotated[str, msgspec.Meta(max_length=2000)] | None = None
    client_secret: Annotated[str, msgspec.Meta(max_length=2000)] | None = None


def _provider(environment: Environment, which: Which) -> Provider:
    return find_provider(environment.config, which.provider)


@as_effect_errors()
def _describe(environment: Environment, which: Which, declared: Facts) -> Facts:
    provider = _provider(environment, which)
    binding: Object = {"account": which.ref}
    if isinstance(which, Connect):
        binding["scopes"] = clean_scopes(provider, which.scopes)
    flags = {"provider": Flag(provider.name)}
    preview = {"summary": _CONNECTING} if isinstance(which, Connect) else {}
    return replace(declared, flags=flags, target=("provider",), binding=binding, preview=preview)


def _mask(payload: Object) -> Object:
    return {**payload, "client_secret": MASK} if payload.get("client_secret") else payload


def _recall(call: Call[Which], credentials: Credentials, scrubber: Scrubber) -> None:
    which = call.payload
    if isinstance(which, Connect):
        scrubber.add(which.client_secret or "")
    if not call.error:
        credentials.recall(which.ref, was_sent=False)


def _connected(provider: str, scopes: list[str], identity: str | None) -> Object:
    return {"ok": True, "provider": provider, "grantedScopes": scopes, "account": identity}


def _assume_connected(call: Call[Connect]) -> Object:
    return _connected(call.payload.provider, call.facts.binding.get("scopes", []), None)


def _disconnected(call: Call[Which], revoked: bool = False) -> Object:
    return {"ok": True, "provider": call.payload.provider, "revoked": revoked}


@effect(
    "oauth.connect",
    Connect,
    mutates=True,
    leaves_process=True,
    describe=_describe,
    mask=_mask,
    assumed=_assume_connected,
    recall=_recall,
)
@as_effect_errors()
def connect(
    call: Call[Connect], accounts: RunAccounts, scrubber: Scrubber, store: Store, run: RunSummary
) -> Object:
    asked = call.payload
    scrubber.add(asked.client_secret or "")
    try:
        grant = accounts.connect(
            call,
            asked.provider,
            asked.account,
            call.facts.binding["scopes"],
            min(asked.timeout or _DEFAULT_SECONDS, _LONGEST_SECONDS),
            client_id=asked.client_id,
            client_secret=asked.client_secret,
        )
    except Halt:
        # Nothing is uncertain: on resume, a grant is either in the keyring or asked for again.
        intents.settle(store, run.no, call.position)
        raise
    return _connected(asked.provider, grant.scopes, grant.identity)


@effect("oauth.status", Which, describe=_describe, mask=_mask, recall=_recall)
@as_effect_errors()
def status(call: Call[Which], accounts: RunAccounts) -> Object:
    ref = call.payload.ref
    # In this order, so that consent which ends meanwhile never reads as neither.
    is_pending, grant = accounts.is_pending(ref), accounts.grant(ref)
    return {
        "connected": grant is not None and not grant.needs_consent,
        "pending": is_pending,
        "scopes": grant.scopes if grant else None,
        "account": grant.identity if grant else None,
        "expiresAt": grant.expires_at if grant else None,
    }


@effect(
    "oauth.disconnect",
    Which,
    mutates=True,
    leaves_process=True,
    describe=_describe,
    mask=_mask,
    assumed=_disconnected,
)
@as_effect_errors()
def disconnect(call: Call[Which], accounts: RunAccounts) -> Object:
    which = call.payload
    try:
        return _disconnected(call, accounts.disconnect(which.provider, which.account))
    except KeyringUnusable as error:
        raise EffectError("disconnect_failed", str(error)) from None


@effect("oauth.refresh", Which, mutates=True, housekeeping=True, mask=_mask)
@as_effect_errors()
def refresh(call: Call[Which], accounts: RunAccounts, environment: Environment) -> Object:
    if not call.meta.hosted:
        raise EffectError("host_only", "the host refreshes a token by itself, when a call needs it")
    which = call.payload
    grant, rotated = accounts.refresh(_provider(environment, which), which.ref)
    scope = " ".join(grant.scopes)
    return {"ok": True, "expiresAt": grant.expires_at, "scope": scope, "rotated": rotated}
