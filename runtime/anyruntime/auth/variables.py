"""What a program gets for an environment variable that it may not read, and what the user hears."""

import re
from pathlib import Path

from anyruntime.auth import refs
from anyruntime.auth.stand_ins import StandIn, tag_of
from anyruntime.config import Config

# Python and its libraries look these up whether or not the script cares.
_PROBED = re.compile(
    r"(?i:(https?|all|no|ftp)_proxy)|(LC|XDG|SSL|PYDANTIC|OTEL|PYTEST|JUPYTER)_\w+|PYTHON\w+"
    r"|HOME|USER|USERNAME|LOGNAME|LNAME|SHELL|PATH|PWD|TZ|LANG|LANGUAGE|TMPDIR|TEMP|TMP|NETRC"
    r"|TERM\w*|COLORTERM|COLORFGBG|(NO|FORCE)_COLOR|CLICOLOR\w*|COLUMNS|LINES|PAGER|EDITOR|VISUAL"
    r"|\w+_CA_BUNDLE|SSLKEYLOGFILE|VIRTUAL_ENV|CONDA_PREFIX|CI|GITHUB_ACTIONS|DISPLAY|BROWSER"
)
SDK_ADDRESSES = frozenset({"OPENAI_BASE_URL", "OPENAI_API_BASE", "ANTHROPIC_BASE_URL"})
"""Never hidden: an SDK would send the prompt and the key to its maker's server instead."""
_KEY_WORDS = frozenset({"KEY", "APIKEY", "TOKEN", "SECRET", "PASSWORD", "PASSWD", "PAT", "AUTH"})


def stand_in_for(config: Config, variable: str, ref: str) -> StandIn:
    """A ref's second variable may hold another key than the one that the ref sends."""
    value = refs.value_in(variable)
    if value in (None, refs.value_in(refs.variable_set_for(config, ref))):
        return StandIn(ref)
    return StandIn(ref, tag_of((value or "").encode(errors="surrogateescape")))


def advice_on_hidden(config: Config, file: Path, variable: str) -> str | None:
    """For a variable that is set, but hidden: the lines that would let the script use it."""
    if _PROBED.fullmatch(variable) or not re.fullmatch(r"[A-Za-z0-9_]{1,100}", variable):
        return None
    opening = f"The script asked for ${variable}, which is set but hidden from it."
    bind = (
        f'  [credentials."local.key.{variable.lower()}"]\n  env = "{variable}"\n'
        '  hosts = ["api.example.com"]  # where it may be sent'
    )
    if variable in refs.secret_variables(config):
        return f"{opening} To let it send the key without seeing it, add to {file}:\n{bind}"
    names = ", ".join(f'"{name}"' for name in [*config.env.allow, variable])
    choices = [
        f"If it is no secret, set in {file}:\n  [env]\n  allow = [{names}]",
        f"If it is a key, bind it in {file}, and the script gets a stand-in:\n{bind}",
    ]
    is_like_a_key = not _KEY_WORDS.isdisjoint(variable.upper().split("_"))
    return "\n".join([opening, *(reversed(choices) if is_like_a_key else choices)])
