"""From a request's `credential` and stand-ins to the secrets that it carries.

A key goes only to the hosts that it is bound to. For an unbound one, the person is asked.
"""

import json
import os
import re
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import httpx

from anyruntime.auth import keys, refs
from anyruntime.auth.key_files import dotenv_files
from anyruntime.auth.providers import find_provider, parse_ref
from anyruntime.auth.stand_ins import NO_REF, UNBOUND, WITH_PUBLIC_START, StandIn, swapped
from anyruntime.auth.variables import SDK_ADDRESSES, TO_SIGN, is_for_signing
from anyruntime.auth.vault import KeyringProblem, KeyringUnusable, Vault
from anyruntime.call import Call, Context
from anyruntime.effects.accounts import RunAccounts, as_effect_errors
from anyruntime.effects.http import placing
from anyruntime.effects.http.request import About, Credential, OutgoingRequest
from anyruntime.hosts import is_loopback, origin_of
from anyruntime.model.errors import EffectError, Halt, UsageError
from anyruntime.model.facts import KeyForHost, KeyWanted
from anyruntime.stop import Background

_SIGNATURE = re.compile(r"AWS4-|SharedKey |OAuth .*oauth_signature=")
_SECONDS_BETWEEN_LOOKS = 0.05
_STRUCTURAL_HEADERS = ("host", "content-length", "transfer-encoding", "connection")
_BEARER = ("authorization", "bearer ")


class Attachment:
    """The secret parts of a request. A plain class, so that no repr shows them."""

    def __init__(self, url: httpx.URL) -> None:
        self.url = url
        self.headers: dict[str, str] = {}
        self.body: bytes | None = None
        """In place of the request's own, if that has a stand-in to be swapped."""
        self.on_rejected: list[Callable[[], None]] = []

    def rejected(self) -> None:
        """The server refused the credential. Safe on any thread."""
        for note in self.on_rejected:
            note()


class Credentials:
    """Attaches keys and tokens to a request, if its host may have them."""

    def __init__(self, context: Context) -> None:
        self._config, self._store = context.environment.config, context.store
        self._keys, self._accounts = context.shared(Keys), context.shared(RunAccounts)
        self._unbound, self._context = context.shared(UnboundKeys), context
        self._recalled: set[str] = set()
        self._advised: set[str] = set()

    def attach(self, call: Call[Any], request: OutgoingRequest) -> Attachment:
        attachment = Attachment(request.url)
        in_body = [each for each, is_swapped in request.in_body.items() if is_swapped]
        wanted = dict.fromkeys([*request.stand_ins, *in_body])
        secrets = {each: self._secret(call, each, attachment) for each in wanted}
        if request.stand_ins:
            secret_for = partial(swapped, secrets=secrets)
            attachment.headers = placing.headers_with(request.headers, secret_for)
            attachment.url = placing.url_with(request.url, WITH_PUBLIC_START, secret_for)
        if in_body:
            attachment.body = placing.body_with(
                request.content(self._context.blobs) or b"",
                request.header_values.get("content-type", ""),
                partial(swapped, secrets={each: secrets[each] for each in in_body}),
            )
        self._advise(call, request)
        if credential := request.payload.credential:
            self._attach_named(call, request, credential, attachment)
        return attachment

    def _advise(self, call: Call[Any], request: OutgoingRequest) -> None:
        """Say once why a server will reject a request that a stand-in cannot serve."""
        context, host, advice = self._context, request.url.netloc.decode(), []
        # A prompt may well quote a file with stand-ins.
        for each in () if call.facts.is_model_call else request.in_body:
            if not request.in_body[each] and each.ref != NO_REF:
                advice.append(_advice_on_body(each.ref, host))
        is_signed = _SIGNATURE.match(request.header_values.get("authorization", ""))
        if is_signed and context.environment.options.sandbox:
            for name in sorted(filter(is_for_signing, context.environment.sandbox_secrets.hidden)):
                signed = f"A request to {host} is signed, but ${name} is a stand-in."
                advice.append(f"{signed} {TO_SIGN.format(name)}")
        for text in advice:
            if text not in self._advised:
                self._advised.add(text)
                context.front_end.notice(text)

    def _attach_named(
        self,
        call: Call[Any],
        request: OutgoingRequest,
        credential: Credential,
        attachment: Attachment,
    ) -> None:
        header, is_in_url = credential.header.lower(), credential.place == "url"
        if header in _STRUCTURAL_HEADERS:
            message = f"a credential cannot go in the {credential.header} header"
            raise EffectError("ValueError", message)
        if is_in_url and not call.is_hop and not placing.has_marker(request.url):
            message = 'a credential with "in": "url" needs {credential} in the path or the query'
            raise EffectError("ValueError", message)
        is_bearer = not is_in_url and (header, credential.prefix.lower()) == _BEARER
        secret = credential.prefix + self._secret(
            call, StandIn(credential.ref), attachment, credential.about, is_bearer=is_bearer
        )
        if is_in_url:
            attachment.url = placing.url_with(attachment.url, placing.MARKER, lambda _: secret)
        else:
            others = attachment.headers.items()
            attachment.headers = {name: value for name, value in others if name.lower() != header}
            attachment.headers[credential.header] = secret

    def _secret(
        self,
        call: Call[Any],
        wanted: StandIn,
        attachment: Attachment,
        about: About | None = None,
        *,
        is_bearer: bool = False,
    ) -> str:
        ref, url = wanted.ref, attachment.url
        try:
            refs.check_ref(ref)
        except UsageError as error:
            raise EffectError("ValueError", str(error)) from None
        if ref == NO_REF and wanted.tag:
            raise EffectError("secret_host_mismatch", f"{wanted} stands for no credential's key")
        if url.scheme != "https" and not is_loopback(url.host):
            message = f"{ref} is never sent over plain HTTP; use https"
            raise EffectError("secret_host_mismatch", message)
        self._unbound.check_as_queued(wanted)
        if question := self._unbound.question(wanted, url):
            self._unbound.settle(call, question)
            return self._keys.value_behind(wanted)
        if wanted.tag:
            return self._keys.other_value(wanted, url)
        if not refs.is_oauth(self._config, ref):
            attachment.on_rejected.append(partial(self._keys.rejected.add, ref))
            return self._keys.value(call, ref, about or About(), url)
        with as_effect_errors():
            check_host(ref, find_provider(self._config, parse_ref(ref)[0]).hosts, url)
            try:
                token = self._accounts.access_token(call, ref)
            except KeyringUnusable as error:
                self._keys.park_if_approved(call, error.problem, str(error))
                raise
        # Sent in any other way, a 401 says nothing about the token.
        if is_bearer:
            attachment.on_rejected.append(partial(self._accounts.rejected, ref, token))
        return token

    def recall(self, ref: str, *, was_sent: bool) -> None:
        """An earlier process of this run knew the secrets of `ref`, so this one must scrub them."""
        if ref in self._recalled:
            return
        problem = None
        try:
            if refs.is_oauth(self._config, ref):
                self._accounts.grant(ref)
            elif refs.variable_set_for(self._config, ref) or keys.is_stored(self._store, ref):
                problem = self._keys.load(ref)
        except KeyringUnusable as error:
            problem = error.problem
        except EffectError:
            pass  # What cannot be a key was never sent.
        if problem and was_sent:
            message = f"the run used {ref}, and needs it again to keep it off the record. {problem}"
            raise Halt("interrupted", "keyring_unavailable", message)
        if not problem:
            self._recalled.add(ref)


def _advice_on_body(ref: str, host: str) -> str:
    opening = f"The body of a request to {host} has the stand-in for {ref}, which is sent as it is."
    lines = f'  hosts = ["{host}"]\n  in_body = true'
    if ref.startswith(UNBOUND):
        variable = ref.removeprefix(UNBOUND)
        ref, lines = f"local.key.{variable.lower()}", f'  env = "{variable}"\n{lines}'
    fix = "If that server needs the key there, set in config.toml"
    return f'{opening} {fix}:\n  [credentials."{ref}"]\n{lines}'


class UnboundKeys:
    """Asks whether a key with no hosts of its own may go to one, and keeps the run's answers."""

    def __init__(self, context: Context) -> None:
        self._context, self._environment = context, context.environment
        self._allowed: set[KeyForHost] = set()
        self._denied: set[KeyForHost] = set()
        self._asking: set[KeyForHost] = set()
        self.as_queued: dict[str, str] = {}
        """In a run that sends a queue: by ref, the fingerprint of the key that was meant."""

    def check_as_queued(self, stand_in: StandIn) -> None:
        """A variable's name says nothing of the account: another shell may have the live key."""
        if stand_in.tag or not (meant := self.as_queued.get(stand_in.ref)):
            return
        secret = self._secret_behind(stand_in)
        if secret and keys.fingerprint(self._context.store, secret) != meant:
            variable = stand_in.ref.removeprefix(UNBOUND)
            message = f"${variable} has another value than when this was queued. Set it as it was"
            raise EffectError("SecretMissing", message)

    def question(self, stand_in: StandIn, url: httpx.URL) -> KeyForHost | None:
        """Give what the person has to answer, or None if the key's binding decides. Never waits."""
        environment, store, ref = self._environment, self._context.store, stand_in.ref
        config, built_in = environment.config, refs.BUILT_IN.get(ref)
        is_unbound = ref.startswith(UNBOUND)
        if not (is_unbound or built_in or ref in config.credentials):
            return None
        hosts = keys.hosts_of(store, config, ref)
        variable = "" if stand_in.tag else refs.variable_set_for(config, ref) or ""
        if is_unbound:
            if (secret := self._secret_behind(stand_in)) is None:
                return None
        elif stand_in.tag:
            secret = environment.scrubber.behind(stand_in) or ""
        else:
            # The keyring may be slow, so its key counts as empty. `set_secret` knows of that.
            secret = refs.value_in(variable) or ""
        question = KeyForHost(ref, url.netloc.decode(), keys.fingerprint(store, secret), variable)
        is_always = not is_unbound and keys.is_always_allowed(store, question)
        if is_always and not keys.has_own_hosts(store, config, ref):
            return question
        if not (is_unbound or environment.options.sandbox):
            return None  # Only the sandbox asks, but an "always" holds for the cage too.
        lent = environment.sandbox_secrets.hosts.get(environment.scrubber.behind(stand_in) or "")
        has_default_hosts = built_in is not None and hosts is built_in.hosts
        usual = built_in.sandbox_hosts if built_in and has_default_hosts else ()
        if _is_among([*(lent or ()), *usual, *(hosts if is_unbound else ())], url):
            self._allowed.add(question)
        elif is_unbound and (lent is not None or hosts):
            check_host(ref, lent or hosts, url)
        elif hosts and not (has_default_hosts and self._is_for_model_server(ref, url)):
            return None
        return question

    def _is_for_model_server(self, ref: str, url: httpx.URL) -> bool:
        """Whether the user has pointed an SDK at another server, which its key would follow."""
        named = [*self._environment.config.llm.origins, *map(refs.value_in, SDK_ADDRESSES)]
        is_named = origin_of(str(url)) in map(origin_of, filter(None, named))
        return ref.startswith("llm.") and is_named and not _is_among(refs.BUILT_IN[ref].hosts, url)

    def _secret_behind(self, stand_in: StandIn) -> str | None:
        environment = self._environment
        if not (environment.options.sandbox or environment.scrubber.behind(stand_in)):
            # An undo, or the sending of a queue, has the stand-ins of an earlier sandbox.
            environment.sandbox_secrets.variables(os.environ)
            for path in filter(os.path.isfile, dotenv_files(environment.workspace)):
                with suppress(OSError):
                    environment.sandbox_secrets.dotenv(path.read_bytes())
        return environment.scrubber.behind(stand_in)

    def open_questions(self, request: OutgoingRequest) -> list[KeyForHost]:
        if request.url.scheme != "https" and not is_loopback(request.url.host):
            return []
        asked = (self.question(each, request.url) for each in request.stand_ins)
        return [question for question in asked if question and not self._is_allowed(question)]

    def _is_allowed(self, question: KeyForHost) -> bool:
        return question in self._allowed or keys.is_always_allowed(self._context.store, question)

    def settle(self, call: Call[Any], question: KeyForHost) -> None:
        """Return once the key may go to the host, or raise. Calls at once share one question."""
        context, is_sandbox = self._context, self._environment.options.sandbox
        while not self._is_allowed(question):
            if call.is_recorded:
                raise EffectError("withdrawn", "it was not sent")
            if not is_sandbox and (call.hold or call.meta.step):
                return  # The person has approved this very call, with its account and its host.
            # A sandbox cannot park, so there the question waits.
            unattended = ("deny",) if is_sandbox else ("deny", "park")
            if question in self._denied or context.front_end.on_ask in unattended:
                raise self._refusal(question)
            if question in self._asking:
                context.stop.sleep(_SECONDS_BETWEEN_LOOKS)
                continue
            self._asking.add(question)
            try:
                answer = context.host.ask_person(
                    call, question, None, lambda: call.is_recorded or self._is_allowed(question)
                )
            finally:
                self._asking.remove(question)
            if answer:
                (self._allowed if answer.decision == "approve" else self._denied).add(question)

    def _refusal(self, question: KeyForHost) -> EffectError:
        refused = f"{question.key} was not sent to {question.host}"
        if question in self._denied:
            return EffectError("approval_denied", f"{refused}: that was denied")
        return EffectError(
            "approval_denied",
            f"{refused}: nobody is there to approve it. Run with --on-ask wait to be asked, or "
            f'list the host in `hosts` under [credentials."{question.ref}"] in config.toml',
        )


def _is_among(hosts: list[str], url: httpx.URL) -> bool:
    return refs.is_among(hosts, url.scheme, url.raw_host.decode(), url.port)


def check_host(ref: str, hosts: list[str], url: httpx.URL) -> None:
    if not _is_among(hosts, url):
        host = url.netloc.decode()
        raise EffectError(
            "secret_host_mismatch",
            f"{ref} may go to {', '.join(hosts) or 'no host'}, not to {host}. "
            f"Only the user can change that, with {_setting(ref, [*hosts, host])}.",
        )


def _setting(ref: str, hosts: list[str]) -> str:
    """The one way to bind a key that works wherever the key is kept."""
    return f'`hosts = {json.dumps(hosts)}` under [credentials."{ref}"] in config.toml'


def _without_hosts(ref: str, url: httpx.URL) -> EffectError:
    host = url.netloc.decode()
    return EffectError(
        "secret_hosts_required",
        f"{ref} is bound to no host. If it is for {host}, set {_setting(ref, [host])}.",
    )


class _Found(NamedTuple):
    """A ref's hosts, and what kept the keyring from giving its key."""

    hosts: list[str]
    problem: KeyringProblem | None = None


class Keys:
    """The API keys that one run has used."""

    def __init__(self, context: Context) -> None:
        self._environment, self._store = context.environment, context.store
        self._front_end, self._stop, self._host = context.front_end, context.stop, context.host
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
        hosts, value = self._hosts(stand_in.ref, url), self.value_behind(stand_in)
        if not hosts:
            raise _without_hosts(stand_in.ref, url)
        return value

    def value_behind(self, stand_in: StandIn) -> str:
        """Give the key, wherever it is to go."""
        ref = stand_in.ref
        problem = None if stand_in.tag or ref.startswith(UNBOUND) else self.load(ref)
        if (value := self._environment.scrubber.behind(stand_in)) is None:
            why = problem or "The key that the program read has changed or gone; run it afresh."
            raise EffectError("SecretMissing", f'no secret for credential ref "{ref}". {why}')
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
        is_demo = environment.options.demo
        wanted = KeyWanted(ref, prompt.label, prompt.hosts, prompt.hosts_are_bound, is_demo)
        note = "The server rejected the last key." if ref in self.rejected else ""
        try:
            answer = self._host.ask_person(call, wanted, prompt, lambda: prompt.is_answered, note)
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
            return _without_hosts(ref, url)
        if ref.startswith(UNBOUND):
            variable = ref.removeprefix(UNBOUND)
            message = f"${variable} is not set. Set it as it was for the run that used it"
            return EffectError("SecretMissing", message)
        variables = refs.variables_of(self._environment.config, ref)
        fix = f"Set ${variables[0]} or run {command}." if variables else f"Run {command}."
        if problem and problem.kind != "missing":
            # The key may well be in there.
            fix = f"Set ${variables[0]}, or open the keyring." if variables else ""
        advice = " ".join(filter(None, (fix, str(problem or ""))))
        return EffectError("SecretMissing", f'no secret for credential ref "{ref}". {advice}')
