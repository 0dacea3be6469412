"""A run's API keys: finding each one, or asking the person for it."""

from functools import partial
from typing import Any, NamedTuple

import httpx

from anyruntime.auth import keys, refs
from anyruntime.auth.stand_ins import StandIn
from anyruntime.auth.vault import KeyringProblem, KeyringUnusable, Vault
from anyruntime.broker.stop import Background, Stop
from anyruntime.call import Call
from anyruntime.effects.http.request import About
from anyruntime.effects.prompts import Prompts
from anyruntime.environment import Environment
from anyruntime.model.errors import EffectError, Halt, UsageError
from anyruntime.model.front_end import FrontEnd
from anyruntime.store.database import Store


def check_host(ref: str, hosts: list[str], url: httpx.URL) -> None:
    if not refs.is_among(hosts, url.scheme, url.raw_host.decode(), url.port):
        raise EffectError(
            "secret_host_mismatch",
            f"{ref} may go to {', '.join(hosts) or 'no host'}, not to {url.netloc.decode()}. "
            f'Only the user can change that, with `hosts` under [credentials."{ref}"] in '
            f"config.toml, or with `anyconsole secret set {ref} --host HOST`.",
        )


def _unbound(ref: str, url: httpx.URL) -> EffectError:
    return EffectError(
        "secret_hosts_required",
        f"{ref} is bound to no host. If it is for {url.netloc.decode()}, list that in `hosts` "
        f'under [credentials."{ref}"] in config.toml, or run '
        f"`anyconsole secret set {ref} --host HOST`.",
    )


class _Found(NamedTuple):
    """A ref's hosts, and what kept the keyring from giving its key."""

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
            hosts, problem = self._hosts(ref, url), self.load(ref)
            is_usable = ref in self._values and bool(hosts)
            if is_usable and not self._is_worth_replacing(ref):
                return self._values[ref]
            if not self._front_end.takes_secrets or occasion in self._declined:
                if is_usable:
                    return self._values[ref]
                lacking = self._lacking(ref, hosts, problem, url)
                self.park_if_approved(call, problem, lacking.message)
                raise lacking
            if not self._ask(call, ref, about, url, _Found(hosts, problem)):
                self._declined.add(occasion)
            self.rejected.discard(ref)

    def park_if_approved(self, call: Call[Any], problem: KeyringProblem | None, why: str) -> None:
        """Failing would throw away the person's approval, for want of an open keyring."""
        is_locked_away = problem and problem.kind != "missing"
        if is_locked_away and (call.hold or call.meta.step) and self._front_end.on_ask == "park":
            raise Halt("parked", "keyring_unavailable", why)

    def _is_worth_replacing(self, ref: str) -> bool:
        return ref in self.rejected and not refs.variable_set_for(self._environment.config, ref)

    def _hosts(self, ref: str, url: httpx.URL) -> list[str]:
        hosts = keys.hosts_of(self._store, self._environment.config, ref)
        hosts = hosts or self._hosts_for_this_run.get(ref, [])
        if hosts:
            check_host(ref, hosts, url)
        return hosts

    def load(self, ref: str) -> KeyringProblem | None:
        """Fetch the key, if there is one, so that it can be sent and is scrubbed from now on."""
        environment = self._environment
        if ref in self._values:
            return None
        variable = refs.variable_set_for(environment.config, ref)
        value = refs.value_in(variable)
        try:
            if value is None and not environment.options.demo:
                value = Background(self._stop, partial(Vault(environment.places).get, ref)).result()
            if value:
                self._keep(ref, keys.clean_value(value))
        except KeyringUnusable as error:
            return error.problem
        except UsageError as error:
            source = f"${variable}" if variable else "the keyring"
            raise EffectError("ValueError", f"{ref}, from {source}: {error}") from None
        return None

    def _keep(self, ref: str, value: str) -> None:
        self._values[ref] = value
        self._environment.scrubber.add(value, ref, is_own=True)

    def other_value(self, stand_in: StandIn, url: httpx.URL) -> str:
        """A key for the ref that came from elsewhere, such as a `.env` file."""
        ref, hosts = stand_in.ref, self._hosts(stand_in.ref, url)
        if (value := self._environment.scrubber.behind(stand_in)) is None:
            message = f'no secret for credential ref "{ref}". The key that the program read has '
            raise EffectError("SecretMissing", message + "changed or gone; run it afresh.")
        if not hosts:
            raise _unbound(ref, url)
        try:
            return keys.clean_value(value)
        except UsageError as error:
            raise EffectError("ValueError", f"{ref}: {error}") from None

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
            self._keep(ref, value)
            self._hosts_for_this_run[ref] = prompt.hosts
        return True

    def _lacking(
        self, ref: str, hosts: list[str], problem: KeyringProblem | None, url: httpx.URL
    ) -> EffectError:
        command = f"`anyconsole secret set {ref}{'' if hosts else ' --host HOST'}`"
        if ref in self._values:
            return _unbound(ref, url)
        variables = refs.variables_of(self._environment.config, ref)
        fix = f"Set ${variables[0]} or run {command}." if variables else f"Run {command}."
        if problem and problem.kind != "missing":
            # The key may well be in there.
            fix = f"Set ${variables[0]}, or open the keyring." if variables else ""
        advice = " ".join(filter(None, (fix, str(problem or ""))))
        return EffectError("SecretMissing", f'no secret for credential ref "{ref}". {advice}')
