"""What a credential ref stands for: the hosts that may see it, and the variables that hold it."""

import os
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple
from urllib.parse import urlsplit

from anyruntime.config import UserConfig
from anyruntime.model.errors import UsageError

OAUTH_PREFIX = "connector.oauth."


class BuiltIn(NamedTuple):
    """A key that needs no config: its hosts and its usual variables."""

    label: str
    hosts: list[str]
    variables: list[str]
    sandbox_hosts: tuple[str, ...] = ()
    """More hosts of the same service, for clients that only the sandbox can run."""


BUILT_IN = {
    "llm.key.anthropic": BuiltIn("Anthropic API key", ["api.anthropic.com"], ["ANTHROPIC_API_KEY"]),
    "llm.key.openai": BuiltIn("OpenAI API key", ["api.openai.com"], ["OPENAI_API_KEY"]),
    "llm.key.openrouter": BuiltIn("OpenRouter API key", ["openrouter.ai"], ["OPENROUTER_API_KEY"]),
    "connector.key.github": BuiltIn(
        "GitHub token",
        ["api.github.com", "uploads.github.com"],
        ["GITHUB_TOKEN", "GH_TOKEN"],
        ("github.com", "raw.githubusercontent.com"),
    ),
    "connector.key.slack": BuiltIn("Slack token", ["slack.com"], ["SLACK_TOKEN"]),
}


def check_ref(ref: str) -> str:
    if not re.fullmatch(r"[\w.@+-]{1,200}", ref):
        raise UsageError(
            "a credential ref is at most 200 letters, digits and `_.@+-`, like local.key.billing."
        )
    return ref


def is_oauth(config: UserConfig, ref: str) -> bool:
    return ref.startswith(OAUTH_PREFIX) and ref not in config.credentials


def lineage(ref: str) -> Iterator[str]:
    """`ref`, then each ref that it could be an account of."""
    while ref:
        yield ref
        ref = ref.rpartition(".")[0]


def variables_of(config: UserConfig, ref: str) -> list[str]:
    """An account never inherits these: that would act as someone else."""
    if (binding := config.credentials.get(ref)) and binding.env:
        return [binding.env.strip("${}")]  # As a shell spells it, too.
    return BUILT_IN[ref].variables if ref in BUILT_IN else []


def variable_set_for(config: UserConfig, ref: str) -> str | None:
    return next((name for name in variables_of(config, ref) if value_in(name)), None)


def value_in(variable: str | None) -> str | None:
    return os.environ.get(variable or "", "").strip() or None


def secret_variables(config: UserConfig) -> dict[str, str | None]:
    """The environment variables that no program or command may read, each with its ref, if any."""
    hidden = [provider.client_secret_env for provider in config.oauth.values()]
    hidden += [name for built_in in BUILT_IN.values() for name in built_in.variables]
    every_ref = (*BUILT_IN, *config.credentials)
    bound = {name: ref for ref in every_ref for name in variables_of(config, ref)}
    return {**dict.fromkeys(filter(None, hidden)), **bound}


def bound_hosts(config: UserConfig) -> dict[str, list[str]]:
    """By ref, the hosts that config.toml gives it."""
    bound = {}
    for ref, binding in config.credentials.items():
        try:
            bound[ref] = clean_hosts(binding.hosts or ())
        except UsageError as error:
            raise UsageError(f'config.toml, [credentials."{ref}"]: {error}') from None
    return bound


def clean_hosts(hosts: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(map(_clean_host, hosts)))


def _clean_host(host: str) -> str:
    try:
        name, port = _split(host.strip())
    except ValueError:
        raise UsageError(
            f"{host[:80]!r} is not a host. Write host or host:port, like api.example.com, "
            "with no scheme, path or wildcard."
        ) from None
    return (f"[{name}]" if ":" in name else name) + (f":{port}" if port else "")


def _split(host: str) -> tuple[str, int | None]:
    parts = urlsplit(f"//{host}")
    if not re.fullmatch(r"([\w.-]+|\[[0-9A-Fa-f:.]+\])(:[1-9]\d*)?", host) or not parts.hostname:
        raise ValueError(host)
    return parts.hostname.encode("idna").decode().rstrip("."), parts.port


def is_among(hosts: Iterable[str], scheme: str, name: str, port: int | None) -> bool:
    usual = 443 if scheme == "https" else 80
    bound = {(each, its_port or usual) for each, its_port in map(_split, hosts)}
    return (name.rstrip("."), port or usual) in bound
