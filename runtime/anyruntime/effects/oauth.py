"""`oauth.*`: a program asks for an account, and never sees a token, a code or a consent URL."""

from typing import Annotated, TypeVar

import msgspec
from msgspec.structs import replace

from anyruntime.auth.accounts import clean_scopes
from anyruntime.auth.providers import find_provider, ref_of
from anyruntime.auth.vault import KeyringUnusable
from anyruntime.call import Call, Context, Effect
from anyruntime.effects import declared
from anyruntime.effects.accounts import RunAccounts, as_effect_errors
from anyruntime.effects.http.credentials import Credentials
from anyruntime.environment import Environment
from anyruntime.model.errors import EffectError, Halt
from anyruntime.model.facts import Binding, Facts, Flag
from anyruntime.model.masks import MASK
from anyruntime.model.values import Object

_DEFAULT_SECONDS = 120
_LONGEST_SECONDS = 300


class AccountName(msgspec.Struct):
    """The account that an `oauth.*` call is about."""

    provider: str
    account: str | None = None

    @property
    def ref(self) -> str:
        return ref_of(self.provider, self.account)


class Connect(AccountName):
    """The payload of `oauth.connect`."""

    scopes: list[str] | None = None
    timeout: Annotated[float, msgspec.Meta(gt=0)] | None = None
    client_id: Annotated[str, msgspec.Meta(max_length=2000)] | None = None
    client_secret: Annotated[str, msgspec.Meta(max_length=2000)] | None = None


A = TypeVar("A", bound=AccountName)


class _OnAccount(Effect[A]):
    flags = ("provider",)
    private_as = None  # It tells the account's name and scopes, and nothing that the account holds.

    def describe(self, environment: Environment, payload: A) -> Facts:
        with as_effect_errors():
            provider = find_provider(environment.config, payload.provider)
            binding = Binding(account=payload.ref)
        flags = {"provider": Flag(provider.name)}
        return replace(self.facts, flags=flags, target=("provider",), binding=binding)

    def masked(self, payload: Object) -> Object:
        return {**payload, "client_secret": MASK} if payload.get("client_secret") else payload

    def recall(self, call: Call[A], context: Context) -> None:
        if not call.error:
            context.shared(Credentials).recall(call.payload.ref, was_sent=False)


@declared
class OAuthConnect(_OnAccount[Connect]):
    name = "oauth.connect"
    payload = Connect
    mutates = True
    wording = "Sign in to {provider}"

    @as_effect_errors()
    def describe(self, environment: Environment, payload: Connect) -> Facts:
        facts = super().describe(environment, payload)
        scopes = clean_scopes(find_provider(environment.config, payload.provider), payload.scopes)
        summary = "Ask for consent, unless the account has these scopes"
        return replace(facts, binding=replace(facts.binding, scopes=scopes), summary=summary)

    @as_effect_errors()
    def run(self, call: Call[Connect], context: Context) -> Object:
        asked = call.payload
        context.scrubber.add(asked.client_secret or "")
        try:
            grant = context.shared(RunAccounts).connect(
                call,
                asked.provider,
                asked.account,
                call.facts.binding.scopes,
                min(asked.timeout or _DEFAULT_SECONDS, _LONGEST_SECONDS),
                client_id=asked.client_id,
                client_secret=asked.client_secret,
            )
        except Halt:
            # Nothing is uncertain: on resume, a grant is either in the keyring or asked for again.
            context.journal.ledger.withdraw(call.position)
            raise
        return self.assumed(call) | {"grantedScopes": grant.scopes, "account": grant.identity}

    def assumed(self, call: Call[Connect]) -> Object:
        provider, scopes = call.payload.provider, call.facts.binding.scopes
        return {"ok": True, "provider": provider, "grantedScopes": scopes, "account": None}

    def recall(self, call: Call[Connect], context: Context) -> None:
        context.scrubber.add(call.payload.client_secret or "")
        super().recall(call, context)


@declared
class OAuthStatus(_OnAccount[AccountName]):
    name = "oauth.status"
    payload = AccountName

    @as_effect_errors()
    def run(self, call: Call[AccountName], context: Context) -> Object:
        accounts, ref = context.shared(RunAccounts), call.payload.ref
        # In this order, so that consent which ends meanwhile never reads as neither.
        is_pending, grant = accounts.is_pending(ref), accounts.grant(ref)
        return {
            "connected": grant is not None and not grant.needs_consent,
            "pending": is_pending,
            "scopes": grant.scopes if grant else None,
            "account": grant.identity if grant else None,
            "expiresAt": grant.expires_at if grant else None,
        }


@declared
class OAuthDisconnect(_OnAccount[AccountName]):
    name = "oauth.disconnect"
    payload = AccountName
    mutates = True
    wording = "Sign out of {provider}"

    @as_effect_errors()
    def run(self, call: Call[AccountName], context: Context) -> Object:
        asked = call.payload
        try:
            revoked = context.shared(RunAccounts).disconnect(asked.provider, asked.account)
        except KeyringUnusable as error:
            raise EffectError("disconnect_failed", str(error)) from None
        return self.assumed(call) | {"revoked": revoked}

    def assumed(self, call: Call[AccountName]) -> Object:
        return {"ok": True, "provider": call.payload.provider, "revoked": False}


@declared
class OAuthRefresh(_OnAccount[AccountName]):
    name = "oauth.refresh"
    payload = AccountName
    mutates = True
    is_upkeep = True
    housekeeping = True

    @as_effect_errors()
    def run(self, call: Call[AccountName], context: Context) -> Object:
        if not call.meta.hosted:
            message = "the host refreshes a token by itself, when a call needs it"
            raise EffectError("host_only", message)
        provider = find_provider(context.environment.config, call.payload.provider)
        grant, rotated = context.shared(RunAccounts).refresh(provider, call.payload.ref)
        scope = " ".join(grant.scopes)
        return {"ok": True, "expiresAt": grant.expires_at, "scope": scope, "rotated": rotated}
