"""`env.get`: the variables that the user allows, and stand-ins for those that hold a key."""

import os

import msgspec

from anyruntime.auth import refs
from anyruntime.auth.variables import (
    SDK_ADDRESSES,
    advice_on_hidden,
    advice_on_stand_in,
    stand_in_for,
)
from anyruntime.call import Call, Context, Effect
from anyruntime.effects import declared
from anyruntime.environment import Environment
from anyruntime.model.errors import EffectError
from anyruntime.model.values import Object, loads
from anyruntime.store.runs import update_run

_ABSENT: Object = {"present": False, "value": None}
_MOST_NOTED = 20


class Name(msgspec.Struct):
    """The payload of `env.get`."""

    name: str


def allowed_names(environment: Environment) -> list[str]:
    """The variables that are set, and whose values `--env` or `[env] allow` lets a program see."""
    allowed = {*environment.config.env.allow, *environment.options.env} & os.environ.keys()
    return sorted(allowed - refs.secret_variables(environment.config).keys())


class Variables:
    """A run's view of the environment."""

    def __init__(self, context: Context) -> None:
        self._context, self._environment = context, context.environment
        self._config, self._store = context.environment.config, context.store
        self._front_end = context.front_end
        self._explained: set[str] = set()
        self._hidden = context.run.hidden_variables.split()

    def get(self, name: str) -> Object:
        secret = refs.secret_variables(self._config)
        if ref := secret.get(name):
            if not self.shield(name, ref):
                return _ABSENT
            if name not in self._explained and (advice := advice_on_stand_in(name)):
                self._explained.add(name)
                self._front_end.notice(advice)
            return _ABSENT | {"standIn": str(stand_in_for(self._config, name, ref))}
        if name not in os.environ:
            return _ABSENT
        file, is_allowed = (
            self._environment.places.config_file,
            name in allowed_names(self._environment),
        )
        if name in SDK_ADDRESSES and not is_allowed and {"@", "?"} & set(os.environ[name]):
            message = f"${name} may hold a password; if it is safe to show, add it to [env] allow"
            raise EffectError("unavailable", f"{message} in {file}")
        if (is_allowed or name in SDK_ADDRESSES) and name not in secret:
            return {
                "present": True,
                "value": os.fsencode(os.environ[name]).decode(errors="replace"),
            }
        self.note_hidden(name)
        return _ABSENT

    def note_hidden(self, name: str) -> None:
        """Tell the user once, and keep the name with the run for its cards, plan and receipt."""
        if name in self._hidden or len(self._hidden) >= _MOST_NOTED:
            return
        if advice := advice_on_hidden(self._config, self._environment.places.config_file, name):
            self._front_end.notice(advice)
            self._hidden.append(name)
            update_run(self._store, self._context.run.no, hidden_variables=" ".join(self._hidden))

    def shield(self, name: str, ref: str) -> bool:
        """Have the key behind the variable scrubbed from now on. False if there is none."""
        # These bring in the keyring and the HTTP client, which most runs can do without.
        from anyruntime.auth.keys import is_stored

        if not (refs.variable_set_for(self._config, ref) or is_stored(self._store, ref)):
            return False
        from anyruntime.effects.http.credentials import Credentials

        self._context.shared(Credentials).recall(ref, was_sent=False)
        if stand_in_for(self._config, name, ref).tag:
            self._environment.scrubber.add(refs.value_in(name) or "", ref)
        return True


@declared
class EnvGet(Effect[Name]):
    name = "env.get"
    payload = Name
    is_upkeep = True
    private_as = None  # A value is one that the user let the program see, or a stand-in.

    def run(self, call: Call[Name], context: Context) -> Object:
        return context.shared(Variables).get(call.payload.name)

    def recall(self, call: Call[Name], context: Context) -> None:
        name = call.payload.name
        ref = refs.secret_variables(context.environment.config).get(name)
        if ref and '"standIn"' in call.output_json:
            context.shared(Variables).shield(name, ref)
        elif not ref and name in os.environ and loads(call.output_json) == _ABSENT:
            context.shared(Variables).note_hidden(name)
