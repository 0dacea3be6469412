"""The guard: once a run has read something private, a read from a new host may carry it out.

It looks at where a call goes and never at what it holds, so no encoding gets round it.
"""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cached_property, lru_cache
from typing import Any

from anyruntime.auth import keys, refs
from anyruntime.auth.grants import Grants
from anyruntime.auth.providers import find_provider, parse_ref
from anyruntime.call import Call
from anyruntime.environment import Environment
from anyruntime.gate.rules import Rule
from anyruntime.gate.verdict import Concern
from anyruntime.hosts import canonical_host, split_port
from anyruntime.model.errors import EffectError, UsageError
from anyruntime.model.facts import MODEL_REPLY, Facts, Flag, McpTool
from anyruntime.model.record import Record
from anyruntime.model.runs import RunSummary
from anyruntime.store.database import Store

_USUAL_PORTS = ("", "80", "443")
_HAS_SCHEME = re.compile(
    r"(?i)\s*(https?:|(?!file:)([a-z][a-z0-9+.-]*:){0,2}//\S|\w+@[\w.-]+\.\w+:)"
)
# A fetching tool may supply the scheme itself. `notes.txt` alone is more likely a file.
_LACKS_SCHEME = re.compile(r"(?i)\s*(www\.|[\w@-]+(\.[\w@-]+)+\.?(:\d+|[/?#])|\[[\da-f:]+\])")
_HOST = re.compile(r"(?i)(?:(?:[a-z]+:){0,2}//)?+((?!https?:)[\w.:\[\]-]+)(?:[/?#]|$)")
_NAMES_AN_ADDRESS = re.compile(
    r"(?i)(url|uri|href|host|hostname|domain|link|site|endpoint|origin|server|(^|_)ip|(?-i:Ip))s?$"
)


class Guard:
    """Asks once for each host that the user has not named, from the moment the run is exposed."""

    def __init__(
        self,
        environment: Environment,
        store: Store,
        run: RunSummary,
        rules: Callable[[], list[Rule]],
    ) -> None:
        self._environment = environment
        self._store = store
        self._run_id = run.id
        self._rules = rules
        self._exposure: tuple[int, str] | None = None
        """The record that exposed the run, and what it read. A sandbox needs none to read files."""
        if environment.options.sandbox:
            self._exposure = (0, "the workspace")
        self._cleared: set[str] = set()

    def concern(self, call: Call[Any], writes_ahead: int) -> Concern | None:
        facts = call.facts
        if not self._exposure or facts.mutates or facts.is_model_call:
            return None
        if not (hosts := [host for host in hosts_of(facts) if not self._is_named(host, facts)]):
            return None
        seq, what = self._exposure
        exposure = f"read {what} at #{seq}" if seq else f"can read {what}"
        return Concern(
            "guard",
            f"This run {exposure}, and a request can carry that to {', '.join(hosts)}. "
            "Approving lets it read there from now on.",
        )

    def note(self, call: Call[Any], record: Record) -> None:
        if record.is_refused:
            return
        approval = record.approval
        # A fork inherits no approval.
        clears = approval and approval.by == "user" and not (record.is_write or record.meta.mocked)
        # A model call is the least telling thing to name on a card.
        is_settled = self._exposure and self._exposure[1] != MODEL_REPLY
        if is_settled and not clears:
            return
        # A served call has no facts yet, and only these need any.
        if call.facts is call.effect.facts and (clears or call.effect.redirects):
            with suppress(EffectError):
                call.describe(self._environment)
        if clears:
            self._cleared.update(hosts_of(call.facts))
        what = None if is_settled else self._private_read(call, record)
        if what and not (self._exposure and what == MODEL_REPLY):
            self._exposure = (record.seq, what)

    def _private_read(self, call: Call[Any], record: Record) -> str | None:
        meta = record.meta
        if isinstance(meta.mock, dict) and "from" in meta.mock:
            return "another run's trace"
        if meta.assumed or (meta.mock is not None and meta.mocked):
            return None
        return call.effect.private_read(call, record, self._run_id)

    def _is_named(self, host: str, facts: Facts) -> bool:
        if host in self._cleared or host in self._configured:
            return True
        if (account := facts.binding.account) and host in self._hosts_of_ref(account):
            return True
        request = Facts("http.get", False, "net.http", {"host": Flag(host)})
        allows = [rule for rule in self._rules() if rule.decision == "allow"]
        on_hosts = (rule.when["host"] for rule in allows if "host" in rule.when)
        # A catalog's action names its service's host. `*` and `http.get` name none.
        on_services = (
            rule for rule in allows if not rule.action.startswith(("*", "http.", "mcp."))
        )
        if any(Rule("*", "allow", {"host": test}).matches(request) for test in on_hosts):
            self._cleared.add(host)
            return True
        return any(rule.matches(facts) for rule in on_services)

    @cached_property
    def _configured(self) -> set[str]:
        config, places = self._environment.config, self._environment.places
        in_use = [key.ref for key in keys.list_secrets(self._store, config)]
        in_use += [ref for ref in refs.BUILT_IN if ref.startswith("llm.")]
        in_use += Grants(places, uses_keyring=False).stored_refs()
        urls = [*config.llm.origins, config.any.base_url]
        urls += [service.base_url or service.graphql for service in config.tools.values()]
        return {*_hosts_in(urls), *(host for ref in in_use for host in self._hosts_of_ref(ref))}

    def _hosts_of_ref(self, ref: str) -> list[str]:
        config = self._environment.config
        try:
            if refs.is_oauth(config, ref):
                return list(map(_plain, find_provider(config, parse_ref(ref)[0]).hosts))
            return list(map(_plain, keys.hosts_of(self._store, config, ref)))
        except UsageError:
            return []


def hosts_of(facts: Facts) -> list[str]:
    """Where a read goes: its own address, or the URLs that an MCP tool is given to fetch."""
    if address := facts.address:
        name = f"[{address.host}]" if ":" in address.host else address.host
        return [_plain(f"{name}:{address.port}")]
    if isinstance(facts.subject, McpTool):
        arguments = {name: flag.value for name, flag in facts.flags.items()}
        return list(dict.fromkeys(_hosts_in(arguments)))
    return []


def _hosts_in(value: Any, field: str = "") -> Iterator[str]:
    if isinstance(value, dict):
        for name, item in value.items():
            yield from _hosts_in(item, name)
    elif isinstance(value, list):
        for item in value:
            yield from _hosts_in(item, field)
    elif isinstance(value, str) and _is_address(value, field):
        # Parsers disagree about anything odd before the path, so that names no known host.
        found = _HOST.match(value)
        yield _plain(found[1]) if found else value[:80]


def _is_address(text: str, field: str) -> bool:
    if _HAS_SCHEME.match(text) or _LACKS_SCHEME.match(text):
        return True
    return bool(_NAMES_AN_ADDRESS.search(field) and re.match(r"\s*[\w-]+(\.[\w-]|:\d)", text))


@lru_cache(maxsize=64)
def _plain(host: str) -> str:
    name, port = split_port(host)
    name = canonical_host(name)
    name = f"[{name}]" if ":" in name else name
    return name if port in _USUAL_PORTS else f"{name}:{port}"
