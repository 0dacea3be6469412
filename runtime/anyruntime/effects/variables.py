"""`env.get`: the variables that config allows, and stand-ins for those that hold a key."""

import os

import msgspec

from anyruntime.auth import refs
from anyruntime.auth.variables import SDK_ADDRESSES, advice_on_hidden, stand_in_for
from anyruntime.broker.parts import Parts
from anyruntime.call import Call
from anyruntime.effects.registry import effect
from anyruntime.environment import Environment
from anyruntime.model.errors import EffectError
from anyruntime.model.front_end import FrontEnd
from anyruntime.model.values import Object
from anyruntime.store.database import Store

_ABSENT: Object = {"present": False, "value": None}


class Name(msgspec.Struct):
    """The payload of `env.get`."""

    name: str


class Variables:
    """A run's view of the environment."""

    def __init__(
        self, environment: Environment, store: Store, front_end: FrontEnd, parts: Parts
    ) -> None:
        self._environment, self._config = environment, environment.config
        self._store = store
        self._front_end = front_end
        self._parts = parts
        self._mentioned: set[str] = set()

    def get(self, name: str) -> Object:
        secret = refs.secret_variables(self._config)
        if ref := secret.get(name):
            if not self.shield(name, ref):
                return _ABSENT
            return _ABSENT | {"standIn": str(stand_in_for(self._config, name, ref))}
        if name not in os.environ:
            return _ABSENT
        file, is_allowed = self._environment.places.config_file, name in self._config.env.allow
        if name in SDK_ADDRESSES and not is_allowed and {"@", "?"} & set(os.environ[name]):
            message = f"${name} may hold a password; if it is safe to show, add it to [env] allow"
            raise EffectError("unavailable", f"{message} in {file}")
        if (is_allowed or name in SDK_ADDRESSES) and name not in secret:
            return {
                "present": True,
                "value": os.fsencode(os.environ[name]).decode(errors="replace"),
            }
        if name not in self._mentioned and (advice := advice_on_hidden(self._config, file, name)):
            self._front_end.notice(advice)
        self._mentioned.add(name)
        return _ABSENT

    def shield(self, name: str, ref: str) -> bool:
        """Have the key behind the variable scrubbed from now on. False if there is none."""
        # These bring in the keyring and the HTTP client, which most runs can do without.
        from anyruntime.auth.keys import is_stored

        if not (refs.variable_set_for(self._config, ref) or is_stored(self._store, ref)):
            return False
        from anyruntime.effects.http.credentials import Credentials

        self._parts.get(Credentials).recall(ref, was_sent=False)
        if stand_in_for(self._config, name, ref).tag:
            self._environment.scrubber.add(refs.value_in(name) or "", ref)
        return True


def _recall(call: Call[Name], environment: Environment, variables: Variables) -> None:
    if '"standIn"' in call.output_json:
        name = call.sent["name"]
        if ref := refs.secret_variables(environment.config).get(name):
            variables.shield(name, ref)


@effect("env.get", Name, recall=_recall)
def get(call: Call[Name], variables: Variables) -> Object:
    return variables.get(call.payload.name)
