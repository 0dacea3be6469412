"""A catalog file as it is written."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Literal

import msgspec

from anyruntime.catalogs.dotted import MISSING, PATH, at
from anyruntime.files import read_toml
from anyruntime.model.errors import UsageError
from anyruntime.model.values import dumps

Scalar = str | bool | int

FlagType = Literal["string", "integer", "number", "boolean", "json", "file"]
Style = Literal[
    "form", "simple", "label", "matrix", "deepObject",
    "spaceDelimited", "pipeDelimited", "tabDelimited",
]  # fmt: skip


class FailureSpec(msgspec.Struct, forbid_unknown_fields=True, frozen=True, kw_only=True):
    """One kind of bad answer. Fields of the JSON body are named as in `errors.0.message`."""

    status: list[int | Literal["2xx", "4xx", "5xx"]] = []
    when: dict[str, Scalar | list[Scalar]] = {}
    """Fields, each with the value that it has, or a list of those that it may have."""
    has: list[str] = []
    lacks: list[str] = []
    outcome: Literal["failed", "unknown"] = "failed"
    dead_token: bool = False
    reason: str | None = None
    """The field that holds the service's code or message."""

    def covers(self, status: int) -> bool:
        return not self.status or status in self.status or f"{status // 100}xx" in self.status

    def fits(self, body: Any) -> bool:
        return (
            all(_is_among(at(body, name), wanted) for name, wanted in self.when.items())
            and all(at(body, name) not in (MISSING, None) for name in self.has)
            and all(at(body, name) is MISSING for name in self.lacks)
        )

    def reason_in(self, body: Any) -> str:
        found = at(body, self.reason) if self.reason else None
        return "" if found in (MISSING, None) else found if isinstance(found, str) else dumps(found)


# GraphQL leaves `data` out only if execution never began. With it, even null, some may have run.
GRAPHQL = (
    FailureSpec(has=["errors.0"], lacks=["data"], reason="errors.0.message"),
    FailureSpec(has=["errors.0"], outcome="unknown", reason="errors.0.message"),
)


def _is_among(value: Any, wanted: Scalar | list[Scalar]) -> bool:
    # To Python, 0 is False.
    choices = wanted if isinstance(wanted, list) else [wanted]
    return any(type(value) is type(choice) and value == choice for choice in choices)


def failure_faults(failures: Sequence[FailureSpec]) -> Iterator[str]:
    for number, failure in enumerate(failures, 1):
        for cause in _faults(failure, failures[: number - 1]):
            yield f"[[failure]] {number}: {cause}"


def _faults(failure: FailureSpec, earlier: Sequence[FailureSpec]) -> Iterator[str]:
    tested = [*failure.when, *failure.has, *failure.lacks]
    if not tested and failure.covers(200):
        yield "it would fit every success; add when, has or lacks"
    for name in (*tested, *filter(None, [failure.reason])):
        if not PATH.fullmatch(name):
            yield f'"{name}" must name one field, as "ok" and "errors.0.code" do'
    if [] in failure.when.values():
        yield "an empty list in when fits nothing; list the values"
    if any(isinstance(status, int) and not 200 <= status < 600 for status in failure.status):
        yield 'a status is from 200 to 599, or "2xx", "4xx" or "5xx"'
    for number, other in enumerate(earlier, 1):
        if _includes(other, failure):
            yield f"the first that fits wins, and {number} fits all that this does; swap them"


def _includes(wide: FailureSpec, narrow: FailureSpec) -> bool:
    def is_within(name: str) -> bool:
        values = narrow.when.get(name, MISSING)
        listed = values if isinstance(values, list) else [values]
        return all(_is_among(value, wide.when[name]) for value in listed)

    statuses = (wide.covers(s) if isinstance(s, int) else s in wide.status for s in narrow.status)
    return (
        (not wide.status or (bool(narrow.status) and all(statuses)))
        and all(map(is_within, wide.when))
        and set(wide.has) <= {*narrow.has, *narrow.when}
        and set(wide.lacks) <= set(narrow.lacks)
    )


class FlagSpec(msgspec.Struct, forbid_unknown_fields=True, frozen=True, kw_only=True):
    key: str | list[str] | None = None
    """The provider's name for it. In a body, `a.b` nests and `a[].b` is a list of objects."""
    also_keys: list[str] = []
    """Other keys under which a raw call may say the same."""
    type: FlagType = "string"
    repeat: bool = False
    default: str | bool | int | float | None = None
    """What the provider assumes. Only a path's or a header's default is sent."""
    lower: bool = False
    """The provider ignores its case, so rules see it in lower case."""
    help: str = ""
    choices: list[str | int | float] = []
    style: Style | None = None
    """How a list or an object is spelled outside JSON, as OpenAPI defines it with `explode`."""
    explode: bool | None = None
    whole: bool = False
    """It is the body or the query itself, less the keys that other flags have."""
    or_text: bool = False
    """A value that is not of its type is sent as text."""
    clearable: bool = False
    """`--no-NAME` sends null, or an empty list."""
    media_type: str | None = None
    """That of its part in a multipart body."""


class FlagSet(msgspec.Struct, forbid_unknown_fields=True, frozen=True, kw_only=True):
    """Flags that several commands share."""

    query: dict[str, FlagSpec] = {}
    body: dict[str, FlagSpec] = {}
    header: dict[str, FlagSpec] = {}
    cookie: dict[str, FlagSpec] = {}
    ignore: list[str] = []
    """Keys of a raw call that no rule needs to see."""


class UndoSpec(msgspec.Struct, forbid_unknown_fields=True, frozen=True, kw_only=True):
    """A command's inverse. With no `adds`, `removes` or `sets`, the command makes a new thing."""

    by: str
    """The command that takes it back."""
    look: str
    """The read that shows the thing."""
    flags: dict[str, str] = {}
    """Flags of those two, each from a flag of this command, `response.PATH` or `item.PATH`."""
    adds: dict[str, str] = {}
    """A flag, and the list in what `look` shows that its values join: `labels[].name`."""
    removes: dict[str, str] = {}
    sets: dict[str, str] = {}
    """A flag, and the field in what `look` shows that it replaces."""
    restores: dict[str, str] = {}
    """A flag, and a field that changes along with those of `sets`. It is put back too."""
    ignore: list[str] = []
    """Flags that need no taking back."""
    answers_as_look: bool = False
    """The response shows the thing as `look` does, and so shows what else the write took."""
    omits_empty: bool = False
    """The service leaves an empty list out."""
    same: dict[str, str] = {}
    """A field of the response, and where `look` shows the same until the new thing changes."""


class ItemsSpec(msgspec.Struct, forbid_unknown_fields=True, frozen=True, kw_only=True):
    """Says that a read lists things, each as another read shows one."""

    of: str
    flags: dict[str, str]
    """Flags of that other read, each from a field of the item. The rest are this read's own."""
    at: str = ""
    """The field of the response that holds the list, if it is not the list itself."""


class OverlapSpec(msgspec.Struct, forbid_unknown_fields=True, frozen=True, kw_only=True):
    """Another command whose work this one can do, and whose deny and ask rules it answers to."""

    command: str
    when: str | None = None
    """`FLAG=VALUE`, or `FLAG` for any value."""
    without: list[str] = []
    """Flags that mean something else there, and do not carry over."""
    for_rules_on: list[str] = []
    """It does only a part of that work, so only rules that test one of these flags apply."""


class CredentialSpec(msgspec.Struct, forbid_unknown_fields=True, frozen=True, kw_only=True):
    ref: str
    header: str = "Authorization"
    prefix: str = ""
    query: str | None = None
    """It goes in this parameter, and not in a header."""
    cookie: str | None = None


class CommandSpec(FlagSet, frozen=True, kw_only=True):
    name: str
    summary: str = ""
    title: str = ""
    """One call in words: a template over its flags, such as `Close {repo}#{number}`."""
    title_when: dict[str, str] = msgspec.field(default_factory=dict)
    """Other titles, by `FLAG=VALUE`, or by `FLAG` for any value. The first that fits wins."""
    undo: UndoSpec | None = None
    items: ItemsSpec | None = None
    side_effect: bool | None = None
    writes_with: list[str] = msgspec.field(default_factory=list)
    """Keys that make a read a write, wherever in its JSON body they stand."""
    credential: CredentialSpec | bool = True
    """True sends the catalog's, and false none."""
    media_type: str | None = None
    """The body's, if it is not plain JSON."""
    hidden: bool = False
    kind: Literal["request", "graphql", "api"] = "request"
    route: str | None = None
    also_at: list[str] = msgspec.field(default_factory=list)
    """Other routes with the same effect."""
    counts_as: list[OverlapSpec] = msgspec.field(default_factory=list)
    recipe: str | None = None
    """The built-in steps by which it reads before it sends."""
    argument: str | None = None
    """The flag that may be given as a bare word."""
    path: dict[str, FlagSpec] = msgspec.field(default_factory=dict)
    include: list[str] = msgspec.field(default_factory=list)
    required: list[str] = msgspec.field(default_factory=list)
    target: list[str] | None = None
    mail: str | None = None
    """The body key that holds a base64url RFC 2822 message."""
    bare_list: str | None = None
    """The body key that a bare JSON array stands for."""

    @property
    def words(self) -> tuple[str, ...]:
        return tuple(self.name.split())


class CatalogSpec(msgspec.Struct, forbid_unknown_fields=True, frozen=True, kw_only=True):
    id: str
    summary: str = ""
    base_url: str
    alternate_urls: list[str] = []
    upload_prefixes: list[str] = []
    batch_paths: list[str] = []
    path_aliases: dict[str, str] = {}
    unlisted_get_reads: bool = False
    rpc: bool = False
    """The provider takes any verb, and arguments from the query, a form or JSON alike."""
    credential: CredentialSpec | None = None
    account_credential: str | None = None
    headers: dict[str, str] = {}
    ignore: list[str] = []
    path: dict[str, FlagSpec] = {}
    sets: dict[str, FlagSet] = {}
    failure: list[FailureSpec] = []
    command: list[CommandSpec] = []

    def action(self, words: tuple[str, ...]) -> str:
        return f"{self.id}.{'_'.join(words)}" if words else self.id

    def groups(self) -> set[tuple[str, ...]]:
        """Every command path that has commands below it."""
        paths = [command.words for command in self.command]
        return {words[:length] for words in paths for length in range(len(words))}


def read_spec(path: Path) -> CatalogSpec:
    document = read_toml(path)
    try:
        return msgspec.convert(document, CatalogSpec)
    except msgspec.ValidationError as error:
        raise UsageError(
            f"{path}: {_culprit(document)}{error}. Correct or remove that key."
        ) from error


def _culprit(document: dict[str, Any]) -> str:
    commands = document.get("command")
    for command in commands if isinstance(commands, list) else ():
        try:
            msgspec.convert(command, CommandSpec)
        except msgspec.ValidationError:
            if isinstance(command, dict) and "name" in command:
                return f'command "{command["name"]}": '
            break
    return ""
