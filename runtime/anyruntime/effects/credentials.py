"""From a request's `credential` to the header that carries it. Runs after the gate."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import httpx

from anyruntime.auth import keys, refs
from anyruntime.auth.providers import find_provider, parse_ref
from anyruntime.auth.vault import KeyringProblem, KeyringUnusable, Vault
from anyruntime.broker.stop import Background, Stop
from anyruntime.call import Call
from anyruntime.effects.accounts import RunAccounts, as_effect_errors
from anyruntime.effects.http.request import About, Credential
from anyruntime.effects.prompts import Prompts
from anyruntime.environment import Environment
from anyruntime.hosts import is_loopback
from anyruntime.model.errors import EffectError, UsageError
from anyruntime.model.front_end import FrontEnd
from anyruntime.store.database import Store

_STRUCTURAL_HEADERS = ("host", "content-length", "transfer-encoding", "connection")
_BEARER = ("authorization", "bearer ")


class Attachment:
    """A plain class, so that no repr shows the secret."""

    def __init__(self, headers: dict[str, str], on_rejected: Callable[[], None]) -> None:
        self.headers = headers
        self.on_rejected = on_rejected
        """Call on a 401, from any thread."""


def _check_host(ref: str, hosts: list[str], url: httpx.URL) -> None:
    if not refs.is_among(hosts, url.scheme, url.raw_host.decode(), url.port):
        raise EffectError(
            "secret_host_mismatch",
            f"{ref} may go to {', '.join(hosts) or 'no host'}, not to {url.netloc.decode()}. "
            "Only the user can change its hosts, in config.toml or with `secret set --host`.",
        )


class _Found(NamedTuple):
    hosts: list[str]
    problem: KeyringProblem | None = None


class Keys:
    """The API keys that one run has used."""

    def __init__(
        self,
        environment: Environment,
        store: Store,
        front_end: FrontEnd,
        stop: Stop,
        person: Prompts,
    ) -> None:
        self._environment = environment
        self._store = store
        self._front_end = front_end
        self._stop = stop
        self._person = person
        self._values: dict[str, str] = {}
        self._hosts_for_this_run: dict[str, list[str]] = {}
        self._declined: set[tuple[str, str]] = set()
        self.rejected: set[str] = set()

    def value(self, call: Call[Any], ref: str, about: About, url: httpx.URL) -> str:
        # One refusal stands for every item of a batch.
        occasion = (ref, call.position.partition(".")[0])
        while True:
            hosts, problem = self._look_up(ref, url)
            is_usable = ref in self._values and bool(hosts)
            if is_usable and not self._is_worth_replacing(ref):
                return self._values[ref]
            if not self._front_end.takes_secrets or occasion in self._declined:
                if is_usable:
                    return self._values[ref]
                raise self._lacking(ref, hosts, problem, url)
            if not self._ask(call, ref, about, url, _Found(hosts, problem)):
                self._declined.add(occasion)
            self.rejected.discard(ref)

    def _is_worth_replacing(self, ref: str) -> bool:
        return ref in self.rejected and not refs.variable_set_for(self._environment.config, ref)

    def _look_up(self, ref: str, url: httpx.URL) -> _Found:
        environment = self._environment
        hosts = keys.hosts_of(self._store, environment.config, ref)
        hosts = hosts or self._hosts_for_this_run.get(ref, [])
        if hosts:
            _check_host(ref, hosts, url)
        if ref in self._values:
            return _Found(hosts)
        variable = refs.variable_set_for(environment.config, ref)
        value = refs.value_in(variable)
        try:
            if value is None and not environment.options.demo:
                value = Background(self._stop, partial(Vault(environment.places).get, ref)).result()
            if value:
                self._values[ref] = keys.clean_value(value)
        except KeyringUnusable as error:
            return _Found(hosts, error.problem)
        except UsageError as error:
            source = f"${variable}" if variable else "the keyring"
            raise EffectError("ValueError", f"{ref}, from {source}: {error}") from None
        return _Found(hosts)

    def _ask(self, call: Call[Any], ref: str, about: About, url: httpx.URL, found: _Found) -> bool:
        environment, built_in = self._environment, refs.BUILT_IN.get(ref)
        prompt = keys.SecretPrompt(
            environment.places,
            environment.config,
            ref,
            label=built_in.label if built_in else (about.label or ref)[:80],
            hosts=found.hosts or keys.usable_hosts(about.hosts[:20] or [url.netloc.decode()]),
            hosts_are_bound=bool(found.hosts),
            keyring_problem=found.problem,
            memory_only=environment.options.demo,
        )
        preview = {"ref": ref, "label": prompt.label, "hosts": prompt.hosts}
        try:
            answer = self._person.wait_for(
                call,
                "secret",
                prompt,
                note="The server rejected the last key." if ref in self.rejected else "",
                preview={**preview, "hostsAreBound": prompt.hosts_are_bound}
                | ({"demo": True} if environment.options.demo else {}),
                is_over=lambda: prompt.is_answered,
            )
        finally:
            value = prompt.close()
        if answer and answer.decision == "deny":
            return False
        self._values.pop(ref, None)
        if value:
            self._values[ref] = value
            self._hosts_for_this_run[ref] = prompt.hosts
        return True

    def _lacking(
        self, ref: str, hosts: list[str], problem: KeyringProblem | None, url: httpx.URL
    ) -> EffectError:
        command = f"`anyconsole secret set {ref}{'' if hosts else ' --host HOST'}`"
        if ref in self._values:
            message = f"{ref} is bound to no host. If it is for {url.netloc.decode()}, list that "
            message += f'in `hosts` under [credentials."{ref}"] in config.toml, or run {command}.'
            return EffectError("secret_hosts_required", message)
        variables = refs.variables_of(self._environment.config, ref)
        fix = f"Set ${variables[0]} or run {command}." if variables else f"Run {command}."
        if problem and problem.kind != "missing":
            fix = ""  # The key may well be in there.
        advice = " ".join(filter(None, (fix, str(problem or ""))))
        return EffectError("SecretMissing", f'no secret for credential ref "{ref}". {advice}')


class Credentials:
    """Attaches a key or a token to a request, if its host may have it."""

    def __init__(self, environment: Environment, api_keys: Keys, accounts: RunAccounts) -> None:
        self._environment = environment
        self._keys = api_keys
        self._accounts = accounts

    def attach(self, call: Call[Any], credential: Credential, url: httpx.URL) -> Attachment:
        ref, known = credential.ref, self._keys
        try:
            refs.check_ref(ref)
        except UsageError as error:
            raise EffectError("ValueError", str(error)) from None
        if credential.header.lower() in _STRUCTURAL_HEADERS:
            raise EffectError(
                "ValueError", f"a credential cannot go in the {credential.header} header"
            )
        if url.scheme != "https" and not is_loopback(url.host):
            raise EffectError(
                "secret_host_mismatch", f"{ref} is never sent over plain HTTP; use https"
            )
        if refs.is_oauth(self._environment.config, ref):
            return self._attach_token(call, credential, url)
        secret = known.value(call, ref, credential.about or About(), url)
        self._environment.scrubber.add(secret)
        return Attachment(
            {credential.header: credential.prefix + secret}, partial(known.rejected.add, ref)
        )

    def _attach_token(self, call: Call[Any], credential: Credential, url: httpx.URL) -> Attachment:
        ref, accounts = credential.ref, self._accounts
        with as_effect_errors():
            _check_host(ref, find_provider(self._environment.config, parse_ref(ref)[0]).hosts, url)
            token = accounts.access_token(call, ref)
        # Sent in any other way, a 401 says nothing about the token.
        is_bearer = (credential.header.lower(), credential.prefix.lower()) == _BEARER
        on_rejected = partial(accounts.rejected, ref, token) if is_bearer else lambda: None
        return Attachment({credential.header: credential.prefix + token}, on_rejected)
