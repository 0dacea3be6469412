"""The variables that a client gave a relay's server, which the `apply` of its queue must match."""

import os
import re
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from anyruntime.auth.keys import fingerprint
from anyruntime.auth.variables import is_probed, secrets_in
from anyruntime.call import Context
from anyruntime.model.errors import EffectError
from anyruntime.model.options import Options
from anyruntime.places import Places
from anyruntime.store.database import Store

# A shell, a launcher or a client sets these for itself, and anew each time.
_PASSING = re.compile(
    r"_|SHLVL|OLDPWD|\w+_SESSION_(KEY|ID)|UV|(UV|PYENV|npm)_\w+"
    r"|AI_AGENT|(ANYCONSOLE|CLAUDE|CODEX|CURSOR|VSCODE|GEMINI_CLI)\w*"
)
_SWITCH = re.compile(r"(?i)\d{0,2}|true|false|yes|no|on|off")
_FINGERPRINT = re.compile(r"[0-9a-f]{32}")


def with_clients_variables(places: Places, options: Options) -> Options:
    """Note every variable's name, and the fingerprints of the keys and of the client's settings.

    Of the values only a path or a switch is kept, since any other may be a password.
    """
    lasting = {
        name: value
        for name, value in os.environ.items()
        if name.isprintable() and not (is_probed(name) or _PASSING.fullmatch(name))
    }
    with Store(places) as store:
        keys = {
            name: fingerprint(store, value)
            for name, value in lasting.items()
            if secrets_in(name, value, by_looks=False)
        }
        settings = {
            name: value if _is_harmless(value) else fingerprint(store, value)
            for name, value in _set_by_client(lasting).items()
        }
    return replace(options, env=sorted(os.environ), queued_keys=keys, queued_settings=settings)


def _set_by_client(variables: dict[str, str]) -> dict[str, str]:
    """Those that the client did not merely hand down, as far as the system tells."""
    with suppress(OSError):
        its_own = os.fsdecode(Path(f"/proc/{os.getppid()}/environ").read_bytes()).split("\0")
        if any(its_own):
            return {name: it for name, it in variables.items() if f"{name}={it}" not in its_own}
    return {}


def _is_harmless(value: str) -> bool:
    folder = os.path.dirname(value)
    is_path = value.isprintable() and os.path.isabs(value) and folder != "/"
    return (is_path and os.path.isdir(folder)) or bool(_SWITCH.fullmatch(value))


def as_when_queued(context: Context, server: str, variables: dict[str, str]) -> dict[str, str]:
    """Give `variables` with the values kept. Fails if the server might act on other things."""
    options = context.environment.options
    kept = {n: it for n, it in options.queued_settings.items() if not _FINGERPRINT.fullmatch(it)}
    meant = {name: it for name, it in options.queued_keys.items() if name in variables}
    differing = [
        name
        for name, mark in sorted((meant | options.queued_settings).items())
        if name not in kept
        and variables.get(name) != ""
        and fingerprint(context.store, variables.get(name, "")) != mark
    ]
    if differing:
        raise EffectError(
            "SecretMissing",
            f"this shell does not have the values that the client gave {server} for "
            f"{', '.join(differing)}. Set each as it was, or to nothing if the server needs none",
        )
    return variables | kept
