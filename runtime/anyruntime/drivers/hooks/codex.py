"""Starting Codex, which takes hooks from `-c`, and runs those whose hash it is told to trust."""

import hashlib
import re
import time
from contextlib import suppress
from typing import Any

from anyruntime.drivers.hooks.agent import EVENTS, Agent
from anyruntime.model.values import Object, canonical, dumps, loads

_SETTING = re.compile(r"(--config|--disable|--enable)(?:=(.*))?|(-c)=?(.+)?", re.DOTALL)
_ABOUT_HOOKS = re.compile(r"hooks\b|features(\.(codex_)?hooks)?=")
_LISTING = (
    {
        "id": 1,
        "method": "initialize",
        "params": {"clientInfo": {"name": "anyconsole", "version": ""}},
    },
    {"id": 2, "method": "hooks/list", "params": {}},
)


class Codex(Agent):
    """One launch of Codex."""

    name = "codex"
    title = "Codex"
    takes_allow = False
    elsewhere = ("--remote", "--cloud", "agents", "cloud", "queue", "remote-control")
    unattended = ("exec", "e", "review")

    def hooked_options(self) -> list[str]:
        settings, trust = ["features.hooks=true"], {}
        for event in EVENTS:
            handler = self.handler(event)
            settings.append(f"hooks.{event}=[{{hooks=[{_toml(handler)}]}}]")
            hashed = {"event_name": _snake(event), "hooks": [{**handler, "async": False}]}
            digest = hashlib.sha256(canonical(hashed)).hexdigest()
            trust[_key(event)] = {"enabled": True, "trusted_hash": f"sha256:{digest}"}
        settings.append(f"hooks.state={_toml(trust)}")
        ours = [word for setting in settings for word in ("-c", setting)]
        self._settings = ours + self._users_settings()
        return ours + self.options

    def _users_settings(self) -> list[str]:
        words, settings = iter(self.options), []
        for found in filter(None, map(_SETTING.fullmatch, words)):
            option, value = found[1] or found[3], found[2] or found[4] or next(words, "")
            setting = f"features.{value}=" if option == "--disable" else value
            if option != "--enable" and _ABOUT_HOOKS.match(re.sub(r"""[\s"']""", "", setting)):
                raise self.refusal(f"{option} {value}")
            settings += [option, value]
        return settings

    def why_hooks_are_off(self) -> str | None:
        def has_answered() -> bool:
            time.sleep(0.02)
            return self._listed() is not None

        ask = "".join(dumps(request) + "\n" for request in _LISTING)
        if not self.try_out([*self._settings, "app-server"], has_answered, ask):
            return "it did not list them in a trial start. It may be too old, or its config invalid"
        states = {
            hook.get("key"): hook.get("trustStatus") if hook.get("enabled") else "turned off"
            for hook in self._listed() or ()
        }
        for event in EVENTS:
            if (state := states.get(_key(event), "missing")) != "trusted":
                return (
                    f"it lists our {event} hook as {state}. Managed config, a script that adds "
                    "--disable hooks, or another version can cause that"
                )
        return None

    def _listed(self) -> list[Object] | None:
        for line in self.trial_output.split("\n"):
            with suppress(ValueError):
                match loads(line):
                    case {"id": 2, "result": {"data": [{"hooks": list(hooks)}, *_]}}:
                        return hooks
                    case {"id": 2}:
                        return []
        return None


def _snake(event: str) -> str:
    return re.sub(r"\B(?=[A-Z])", "_", event).lower()


def _key(event: str) -> str:
    return f"/<session-flags>/config.toml:{_snake(event)}:0:0"


def _toml(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ",".join(f"{dumps(key)}={_toml(it)}" for key, it in value.items()) + "}"
    return dumps(value)
