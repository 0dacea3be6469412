"""What a program may know of its setting: agent config and runtime wiring."""

import os
from functools import partial
from pathlib import Path
from typing import TypeVar

import msgspec
from msgspec.structs import replace

from anyruntime.call import Call, Context, Effect, Upkeep
from anyruntime.config import UserConfig
from anyruntime.effects import declared
from anyruntime.effects.variables import allowed_names
from anyruntime.environment import Environment
from anyruntime.model.errors import EffectError
from anyruntime.model.facts import Facts, Flag
from anyruntime.model.record import Record
from anyruntime.model.values import Object
from anyruntime.posix.system import umask
from anyruntime.store import agent_config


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


K = TypeVar("K", bound=Key)


def names_secret(config: UserConfig, key: str) -> bool:
    return key.startswith(agent_config.SECRET_NAMESPACES) or key in config.credentials


class _OnConfig(Effect[K]):
    flags = ("key",)

    def describe(self, environment: Environment, payload: K) -> Facts:
        if names_secret(environment.config, payload.key):
            raise EffectError(
                "ConfigError", f"{payload.key} names a secret; pass it as credential={{'ref': …}}"
            )
        return replace(self.facts, flags={"key": Flag(payload.key)}, target=("key",))


@declared
class ConfigGet(_OnConfig[Key]):
    name = "config.get"
    payload = Key

    def private_read(self, call: Call[Key], record: Record, run_id: str) -> str | None:
        """An earlier run may have kept what it read here. The choice of a model tells nothing."""
        return None if call.error or call.sent["key"].startswith("llm.") else "agent config"

    def run(self, call: Call[Key], context: Context) -> Object:
        key = call.payload.key
        try:
            return {"value": agent_config.get(context.store, key)}
        except KeyError:
            # Programs tell an unset key from a secret one by these words.
            raise EffectError("ConfigError", f'no config value for "{key}"') from None


@declared
class ConfigSet(_OnConfig[Assignment]):
    name = "config.set"
    payload = Assignment
    mutates = True
    wording = "Set {key}"
    stays_in_store = True
    private_as = None

    def masked(self, payload: Object) -> Object:
        is_secret = str(payload.get("key")).startswith(agent_config.SECRET_NAMESPACES)
        return {**payload, "value": "***"} if is_secret else payload

    def run(self, call: Call[Assignment], context: Context) -> Object:
        store, entry = context.store, (call.payload.key, call.payload.value)
        if call.payload.or_next:
            return {"ok": True, "key": agent_config.put_numbered(store, *entry)}
        call.alongside.append(partial(agent_config.put, store, *context.scrubber.value(entry)))
        return {"ok": True}


@declared
class RuntimeGet(Upkeep[Key]):
    name = "runtime.get"
    payload = Key
    mockable = False

    def describe(self, environment: Environment, payload: Key) -> Facts:
        # Every run opens by asking this, whatever it was granted.
        return replace(self.facts, exempt=payload.key == "shell")

    def run(self, call: Call[Key], context: Context) -> Object:
        return _wiring(context.environment, call.payload.key)


def _wiring(environment: Environment, key: str) -> Object:
    config, options = environment.config, environment.options
    if key == "shell":
        # The other wiring rides along, so that every run opens with the same effects.
        files = {"files": _files(environment)} if options.has_files else {}
        servers = [name for name, server in config.mcp.items() if server.is_reachable]
        shell = _shell(environment) if options.shell else None
        lists = {"mcp": servers, "variables": allowed_names(environment)}
        return {"value": shell, **files, **{name: it for name, it in lists.items() if it}}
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
    program = environment.options.entry
    return {"cwd": cwd, "home": str(Path.home()), "program": program, "umask": umask()}


def _shell(environment: Environment) -> Object:
    import platform
    import shutil

    system = platform.system().lower().replace("darwin", "macos")
    home, cwd = str(Path.home()), str(environment.workspace)
    return {"cwd": cwd, "home": home, "shell": shutil.which("bash") or "bash", "os": system}
