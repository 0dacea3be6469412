"""What a program may know of its setting: agent config and runtime wiring."""

import os
from functools import partial
from pathlib import Path

import msgspec
from msgspec.structs import replace

from anyruntime.auth.scrub import Scrubber
from anyruntime.call import Call
from anyruntime.config import Config
from anyruntime.effects.registry import effect
from anyruntime.environment import Environment
from anyruntime.model.errors import EffectError
from anyruntime.model.facts import Facts, Flag
from anyruntime.model.values import Object
from anyruntime.store import agent_config
from anyruntime.store.database import Store


class Key(msgspec.Struct):
    """A name in agent config or in the runtime's wiring."""

    key: str


class Assignment(Key):
    """A key and its new value."""

    value: object
    or_next: bool = msgspec.field(default=False, name="orNext")
    """For a note: if another has taken its number meanwhile, take the next that is free."""

    def __post_init__(self) -> None:
        if self.or_next and not agent_config.NOTE_KEY.fullmatch(self.key):
            raise ValueError("`orNext` is for a key such as memory.note.1")


def names_secret(config: Config, key: str) -> bool:
    return key.startswith(agent_config.SECRET_NAMESPACES) or key in config.credentials


def _describe_config(environment: Environment, payload: Key, facts: Facts) -> Facts:
    if names_secret(environment.config, payload.key):
        raise EffectError(
            "ConfigError", f"{payload.key} names a secret; pass it as credential={{'ref': …}}"
        )
    return replace(facts, flags={"key": Flag(payload.key)}, target=("key",))


def _mask_secret(payload: Object) -> Object:
    is_secret = str(payload.get("key")).startswith(agent_config.SECRET_NAMESPACES)
    return {**payload, "value": "***"} if is_secret else payload


@effect("config.get", Key, describe=_describe_config)
def config_get(call: Call[Key], store: Store) -> Object:
    key = call.payload.key
    try:
        return {"value": agent_config.get(store, key)}
    except KeyError:
        # Programs tell an unset key from a secret one by these words.
        raise EffectError("ConfigError", f'no config value for "{key}"') from None


@effect("config.set", Assignment, mutates=True, describe=_describe_config, mask=_mask_secret)
def config_set(call: Call[Assignment], store: Store, scrubber: Scrubber) -> Object:
    if call.payload.or_next:
        key = agent_config.put_numbered(store, call.payload.key, call.payload.value)
        return {"ok": True, "key": key}
    call.alongside.append(
        partial(agent_config.put, store, *scrubber.value((call.payload.key, call.payload.value)))
    )
    return {"ok": True}


def _describe_runtime(environment: Environment, payload: Key, facts: Facts) -> Facts:
    # Every run opens by asking this, whatever it was granted.
    return replace(facts, exempt=payload.key == "shell")


@effect("runtime.get", Key, housekeeping=True, mockable=False, describe=_describe_runtime)
def runtime_get(call: Call[Key], environment: Environment) -> Object:
    key, config, options = call.payload.key, environment.config, environment.options
    if key == "shell":
        # The other wiring rides along, so that every run opens with the same effects.
        files = {"files": _files(environment)} if options.has_files else {}
        servers = [name for name, server in config.mcp.items() if server.is_reachable]
        shell = _shell(environment) if options.shell else None
        return {"value": shell, **files, **({"mcp": servers} if servers else {})}
    known = {
        "any.base_url": config.any.base_url,
        "bao.space": config.any.space,
        "overlays.aliases": {alias: alias for alias in config.aliases},
    }
    if known.get(key) is None:
        hint = (
            "is not set in config.toml" if key in known else f"is none of shell, {', '.join(known)}"
        )
        raise EffectError("KeyError", f"{key} {hint}")
    return {"value": known[key]}


def _files(environment: Environment) -> Object:
    cwd = os.path.realpath(environment.workspace)
    return {"cwd": cwd, "home": str(Path.home()), "program": environment.options.entry}


def _shell(environment: Environment) -> Object:
    import platform
    import shutil

    system = platform.system().lower().replace("darwin", "macos")
    home, cwd = str(Path.home()), str(environment.workspace)
    return {"cwd": cwd, "home": home, "shell": shutil.which("bash") or "bash", "os": system}
