"""The variables that a client gave a relay's server, kept for the `apply` that sends its queue."""

import os
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from anyruntime.auth import refs
from anyruntime.auth.keys import fingerprint
from anyruntime.auth.scrub import Scrubber
from anyruntime.auth.variables import secrets_in
from anyruntime.call import Context
from anyruntime.config import load_config
from anyruntime.model.errors import EffectError
from anyruntime.model.options import Options
from anyruntime.places import Places
from anyruntime.store.database import Store


def with_clients_variables(places: Places, options: Options) -> Options:
    """Note every variable's name, each key's fingerprint, and the server's own settings."""
    config = load_config(places)
    bound, known = refs.secret_variables(config), Scrubber.for_config(config)
    keys = {
        name: value
        for name, value in os.environ.items()
        if name in bound or secrets_in(name, value) or known.find(os.fsencode(value))
    }
    settings = {name: it for name, it in _set_by_client().items() if name not in keys}
    with Store(places) as store:
        # Each terminal has a session key of its own, which says nothing of an account.
        marks = {name: fingerprint(store, it) for name, it in keys.items() if "SESSION" not in name}
    return replace(options, env=sorted(os.environ), queued_keys=marks, queued_settings=settings)


def _set_by_client() -> dict[str, str]:
    """Those that the client did not merely hand down, as far as the system tells."""
    with suppress(OSError):
        its_own = os.fsdecode(Path(f"/proc/{os.getppid()}/environ").read_bytes()).split("\0")
        added = {name: it for name, it in os.environ.items() if f"{name}={it}" not in its_own}
        return {name: it for name, it in added.items() if (name + it).isprintable()}
    return {}


def as_when_queued(context: Context, server: str, variables: dict[str, str]) -> dict[str, str]:
    """Give `variables` with the client's settings. Fails if one is the key of another account."""
    options = context.environment.options
    for name, meant in options.queued_keys.items():
        if name in variables and fingerprint(context.store, variables[name]) != meant:
            raise EffectError(
                "SecretMissing",
                f"${name} has another value than the client gave {server}. Set it as it was, "
                "or unset it if the server needs none",
            )
    if unset := ", ".join(sorted(options.queued_keys.keys() - variables.keys())):
        context.front_end.notice(f"{server} starts without {unset}, which its client gave it.")
    return variables | options.queued_settings
