"""Which variables hold secrets, and what a program or a sandboxed command gets in their place."""

import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import pairwise
from pathlib import Path
from urllib.parse import unquote

from anyruntime.auth import refs
from anyruntime.auth.scrub import Scrubber
from anyruntime.auth.stand_ins import (
    PREFIX,
    PUBLIC_START,
    UNBOUND,
    Found,
    StandIn,
    is_ordinary_text,
    is_placeholder,
    public_start,
    tag_of,
)
from anyruntime.config import UserConfig

# Python and its libraries look these up whether or not the script cares.
_PROBED = re.compile(
    r"(?i:(https?|all|no|ftp)_proxy)|(LC|XDG|SSL|PYDANTIC|OTEL|PYTEST|JUPYTER)_\w+|PYTHON\w+"
    r"|HOME|USER|USERNAME|LOGNAME|LNAME|SHELL|PATH|PWD|TZ|LANG|LANGUAGE|TMPDIR|TEMP|TMP|NETRC"
    r"|TERM\w*|COLORTERM|COLORFGBG|(NO|FORCE)_COLOR|CLICOLOR\w*|COLUMNS|LINES|PAGER|EDITOR|VISUAL"
    r"|\w+_CA_BUNDLE|SSLKEYLOGFILE|VIRTUAL_ENV|CONDA_PREFIX|CI|GITHUB_ACTIONS|DISPLAY|BROWSER"
)
SDK_ADDRESSES = frozenset({"OPENAI_BASE_URL", "OPENAI_API_BASE", "ANTHROPIC_BASE_URL"})
"""Never hidden: an SDK would send the prompt and the key to its maker's server instead."""

# A shorter password may well be a part of a path or of a name, which must not change.
_SHORTEST_COPIED = 12
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
# Some names run two words together, as PGPASSWORD and APIKEY do.
_SECRET_WORD = re.compile(
    r"(\w*(TOKEN|SECRET|PASSWORD|PASSWD|CREDENTIAL)|SECRET\w*KEY"
    r"|(\w*(API|ACCESS|AUTH|PRIVATE|LICENSE)|APP|SSH|GPG|PASS|MASTER|SIGNING)?KEY)S?"
)
_SHORT_SECRET_WORDS = frozenset(
    {"PAT", "AUTH", "AUTHORIZATION", "PASS", "PASSPHRASE", "PWD", "COOKIE", "BEARER"}
)
# As the last word of a name, each says that the value is only about a secret.
_ABOUT_A_SECRET = re.compile(
    r"IDS?|SHA|HASH|DIGEST|CHECKSUM|COMMIT|FILE|PATH|DIR|SOCK|URL|URI|ENDPOINT|HOST|NAME|USER"
    r"|USERNAME|TYPE|MODE|METHOD|PROVIDER|BACKEND|HEADER|PREFIX|TTL|ALGORITHM|REGION|VERSION"
)
_NO_SECRET_VALUE = re.compile(r"[\d.]{0,5}|(~|\.{0,2})/[\w.@-]+(/[\w.@ -]*)*|\w+://.*|.*\$\{.*")
# Such a key picks a column, a file or a project, if its value is in words.
_KEY_OF_DATA = re.compile(
    r"(?i)(^|_)(SORT|ORDER|GROUP|PARTITION|PRIMARY|FOREIGN|ROW|CACHE|OBJECT|S3|PROJECT|ISSUE|SPACE"
    r"|ROUTING)_KEY\Z"
)
_IN_WORDS = re.compile(
    r"(?>([A-Z]?[a-z]{0,14}([A-Z][a-z]+)?|[A-Z]{1,14})\d{0,6}([_./:-]|\Z)){1,12}"
)
_SECRET_ANYWHERE = re.compile(
    r"://[^\s/:@]*:([^\s/]+)@"
    r"|(?i:[?&;]|\s)(?i:api_?key|key|(?:access_)?token|secret|password|sig)=([^\s&;]{6,})"
    r"|(?i:\b(?:Bearer|Basic)(?: |%20))([\w.~+/=-]{16,})"
    r"|https://[^\s/]+/(?:services|api/webhooks|hooks)/\S+/([\w-]{20,})"
    rf"|(?:(?<=://)|(?<![\w./-]))((?:{PUBLIC_START.pattern})(?=[\w.-]*[\dA-Z])[\w.-]{{16,}})"
    r"|(eyJ[\w-]{8,}\.eyJ[\w-]{8,}\.[\w-]{8,})"
    r"|(-----BEGIN [A-Z ]*PRIVATE KEY-----(?s:.*?)-----END [A-Z ]*PRIVATE KEY-----)"
)
# In JSON, or as a header.
_FIELD = re.compile(r"""(?:^|")([\w-]{1,100})"?\s*:\s*"?(?!//)([^"]+)""")
_SIGNS = re.compile(
    r"AWS_(SECRET_ACCESS_KEY|ACCESS_KEY_ID|SESSION_TOKEN)"
    r"|\w*(SIGNING|HMAC|WEBHOOK_SECRET|JWT_SECRET|PRIVATE_KEY|ENCRYPTION|CONSUMER_SECRET)\w*"
)
TO_SIGN = "To sign, a library needs the real value: pass --env {0}, and name {0} in no credential."
# huggingface_hub and Slack's Bolt go by these.
_CHECKED_STARTS = ("hf_", "xox", "xapp-")
_DOTENV_LINE = re.compile(
    r"""(?:^|(?<=\r))\ufeff?[ \t#]*(?:export[ \t]+)?'?([\w.-]+)'?[ \t]*=[ \t]*"""
    r"""(?:"((?:[^"\\]|\\.){0,16384})"|'([^']{0,16384})'|["']?(\S+(?:[ \t]+[^\s#]\S*)*))""",
    re.MULTILINE,
)


def names_a_secret(name: str) -> bool:
    """Say whether a name is a secret's. Records are keyed by this, so it must not change."""
    words = [*_WORD.findall(name), *re.findall("[A-Za-z]+", name)]
    return any(_SECRET_WORD.fullmatch(word.upper()) for word in words if len(word) < 100)


def is_probed(name: str) -> bool:
    return bool(_PROBED.fullmatch(name))


def is_for_signing(name: str) -> bool:
    """Say whether a program computes with this variable's key, which a stand-in cannot serve."""
    return bool(_SIGNS.fullmatch(name.upper()))


def secrets_in(name: str, value: str, *, by_looks: bool = True) -> list[str]:
    """Give the parts of a variable's value that look secret: all of it, a password, or none.

    `by_looks` takes in any random text, which may as well be the id of a document.
    """
    value, words = value.strip(), [word.upper() for word in _WORD.findall(name)] or [""]
    if PREFIX in value or is_placeholder(value):
        return []
    if not _ABOUT_A_SECRET.fullmatch(words[-1]) and {"PUBLIC", "PUBLISHABLE"}.isdisjoint(words):
        is_named = names_a_secret(name) or (words[-1] in _SHORT_SECRET_WORDS and name != "PWD")
        is_setting = _NO_SECRET_VALUE.fullmatch(value) or (value.isdecimal() and "TOKENS" in words)
        is_named = is_named and not (_KEY_OF_DATA.search(name) and _IN_WORDS.fullmatch(value))
        if (by_looks and _looks_random(value)) or (is_named and not is_setting):
            return [value]
    parts = (found[found.lastindex or 0] for found in _SECRET_ANYWHERE.finditer(value))
    return [part for part in parts if not (is_placeholder(part) or part.startswith("$"))]


def secrets_in_command(words: list[str]) -> Iterator[str]:
    """Give the keys in a command line, as in `--token KEY`, `API_KEY=KEY` or a URL's password."""
    for before, word in pairwise(["", *words]):
        named = re.fullmatch(r"([\w-]+)=(.*)", word)
        name, value = named.groups() if named else (before if before[:1] == "-" else "", word)
        for secret in secrets_in(name, value, by_looks=False):
            # What follows an option such as `--no-auth` need not be its value.
            is_value = secret != word or (len(word) >= _SHORTEST_COPIED and re.search(r"\d", word))
            if is_value and not is_ordinary_text(secret):
                yield secret
        for field in _FIELD.finditer(word):
            found = secrets_in(field[1], field[2], by_looks=False)
            yield from (it for it in found if len(it) >= _SHORTEST_COPIED and " " not in it)


def _looks_random(value: str) -> bool:
    """Mixed letters and digits that change kind far more often than those of a name do."""
    kinds = [(each.islower(), each.isupper()) for each in value if each.isalnum()]
    changes = sum(left != right for left, right in pairwise(kinds))
    is_token = re.fullmatch(r"[A-Za-z0-9_+-][A-Za-z0-9_+/-]{31,}={0,2}", value)
    return bool(is_token) and len(set(kinds)) == 3 and changes * 5 > len(value) * 2


def assignments_in(dotenv: str) -> Iterator[tuple[str, str, int]]:
    """Give each variable that a `.env` file sets, even in a comment, its value, and its place."""
    for line in _DOTENV_LINE.finditer(dotenv):
        group = line.lastindex or 0
        yield line[1], line[group], line.start(group)


class SandboxSecrets:
    """Puts stand-ins in place of the secrets that a sandboxed command would otherwise get."""

    def __init__(self, scrubber: Scrubber, config: UserConfig, allowed: Iterable[str]) -> None:
        self._scrubber, self._config = scrubber, config
        self._bound = refs.secret_variables(config)
        self._allowed = {*allowed, *config.env.allow} - self._bound.keys()
        self.hidden: set[str] = set()
        """The variables that have been given a stand-in."""
        self.hosts: dict[str, list[str]] = {}
        """By the secret, where an unbound one may go in this run."""

    def variables(self, real: Mapping[str, str], in_keyring: Iterable[str] = ()) -> dict[str, str]:
        """Give the environment for the sandbox. `in_keyring` has the refs of the stored keys."""
        covered = {name: self._covered(name, value) for name, value in real.items()}
        for ref in in_keyring:
            if not refs.variable_set_for(self._config, ref):
                covered |= dict.fromkeys(refs.variables_of(self._config, ref), str(StandIn(ref)))
        # A secret may stand once more under a name that does not give it away.
        return {
            name: value if name in self._allowed else self._scrubber.text(value, self._cover)
            for name, value in covered.items()
        }

    def dotenv(self, content: bytes) -> bytes:
        """Give a `.env` file for the sandbox, in which nothing but the secrets differs."""
        codec = codec_of(content)
        text = content.decode(codec, "surrogateescape")
        parts, end = [], 0
        for name, value, start in list(assignments_in(text)):
            parts += [(text[end:start], False), (self._covered(name, value), name in self._allowed)]
            end = start + len(value)
        return "".join(
            part if is_allowed else self._scrubber.text(part, self._cover)
            for part, is_allowed in [*parts, (text[end:], False)]
        ).encode(codec, "surrogateescape")

    def bind(self, name: str, secret: str, hosts: Iterable[str]) -> str:
        """Give the stand-in for a secret that may go to `hosts` in this run, with no question."""
        self.hosts.setdefault(secret, []).extend(refs.clean_hosts(hosts))
        return self._stand_in(secret, UNBOUND + name)

    def _covered(self, name: str, value: str) -> str:
        if name in self._allowed:
            for secret in secrets_in(name, value):
                self._scrubber.for_record.add(secret)
            return value
        ref, whole = self._bound.get(name, UNBOUND + name), value.strip()
        secrets = secrets_in(name, value)
        if name in self._bound and not (PREFIX in value or is_placeholder(whole) or "${" in value):
            secrets = [whole] if whole else []
            if ref and whole and whole == refs.value_in(refs.variable_set_for(self._config, ref)):
                self._scrubber.add(whole, ref, is_own=True)
        if secrets:
            self.hidden.add(name)
        if secrets == [whole]:
            return value.replace(whole, self._stand_in(whole, ref))

        def cover(found: re.Match[str]) -> str:
            group = found.lastindex or 0
            if (part := found[group]) not in secrets:
                return found[0]
            stand_in = self._stand_in(unquote(part) if "://" in value else part, ref)
            before = value[found.start() : found.start(group)]
            return before + stand_in + value[found.end(group) : found.end()]

        return _SECRET_ANYWHERE.sub(cover, value)

    def _stand_in(self, secret: str, ref: str | None) -> str:
        ref = ref and re.sub(r"[^\w.@+-]", "_", ref)[:200]
        # With no tag, which would let a weak password be guessed.
        if ref and ref.startswith(UNBOUND) and self._scrubber.behind(StandIn(ref)) is None:
            self._scrubber.add(secret, ref, is_own=True)
        return public_start(secret) + self._scrubber.stand_in_for(secret, ref)

    def _cover(self, found: Found, spelling: bytes) -> bytes:
        if len(found.secret) < _SHORTEST_COPIED:
            return spelling
        is_plain = spelling == found.secret.encode(errors="surrogateescape")
        start = public_start(found.secret) if is_plain else ""
        return start.encode() + self._scrubber.stand_in(found, spelling)


def codec_of(content: bytes) -> str:
    """Name the codec that turns a text file into text and back, with its byte order mark."""
    for codec in ("utf-16-le", "utf-16-be"):
        if content.startswith("\ufeff".encode(codec)):
            text = content.decode(codec, "replace")
            return codec if text.encode(codec) == content and "\0" not in text else "utf-8"
    return "utf-8"


def stand_in_for(config: UserConfig, variable: str, ref: str) -> StandIn:
    """A ref's second variable may hold another key than the one that the ref sends."""
    value = refs.value_in(variable)
    if value in (None, refs.value_in(refs.variable_set_for(config, ref))):
        return StandIn(ref)
    return StandIn(ref, tag_of((value or "").encode(errors="surrogateescape")))


def advice_on_hidden(config: UserConfig, file: Path, variable: str) -> str | None:
    """For a variable that is set, but hidden: the lines that would let the script use it."""
    if is_probed(variable) or not re.fullmatch(r"[A-Za-z0-9_]{1,100}", variable):
        return None
    opening = f"The script asked for ${variable}, which is set but hidden from it."
    bind = _binding(variable)
    if is_for_signing(variable) and variable not in refs.secret_variables(config):
        return (
            f"{opening} A library signs with that key, which a stand-in cannot do. "
            f"To hand the script the real value, run it with --env {variable}."
        )
    if variable in refs.secret_variables(config):
        return f"{opening} To let it send the key without seeing it, add to {file}:\n{bind}"
    names = ", ".join(f'"{name}"' for name in [*config.env.allow, variable])
    choices = [
        f"If it is no secret, run with --env {variable}, or set in {file}:\n"
        f"  [env]\n  allow = [{names}]",
        f"If it is a key, bind it in {file}, and the script gets a stand-in:\n{bind}",
    ]
    is_like_a_key = names_a_secret(variable) or variable.split("_")[-1] in _SHORT_SECRET_WORDS
    return "\n".join([opening, *(reversed(choices) if is_like_a_key else choices)])


def advice_on_stand_in(variable: str) -> str | None:
    """Say why the stand-in that a script gets for this variable may not serve its library."""
    opening = f"The script gets a stand-in for ${variable}"
    if is_for_signing(variable):
        rejected = "whatever a library signs with that will be rejected"
        return f"{opening}, and {rejected}. {TO_SIGN.format(variable)}"
    if (start := public_start(refs.value_in(variable) or "")).startswith(_CHECKED_STARTS):
        return (
            f"{opening}, which does not begin with {start} as the key does. If its library "
            "checks that, run it with --sandbox, where a stand-in keeps its key's start."
        )
    return None


def advice_on_unbound(file: Path, dotenv: str, variables: list[str]) -> str:
    """Say that a script has read these secrets in a `.env` file, and how to keep them from it."""
    opening = (
        f"The script read {dotenv}, where no credential names {', '.join(variables)}, "
        "so the script and the run's record have the real value."
    )
    if not (bindable := [name for name in variables if not is_for_signing(name)]):
        return f"{opening} A key that is used for signing cannot be hidden."
    lines = "\n".join(map(_binding, bindable))
    return f"{opening} To let it send a key without seeing it, add to {file}:\n{lines}"


def _binding(variable: str) -> str:
    return (
        f'  [credentials."local.key.{variable.lower()}"]\n  env = "{variable}"\n'
        '  hosts = ["api.example.com"]  # where it may be sent'
    )
