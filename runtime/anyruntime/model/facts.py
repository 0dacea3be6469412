"""What is true of a call before anyone judges it."""

from typing import Any, Literal, NamedTuple

import msgspec

from anyruntime.model.values import Object

Ruling = Literal["allow", "ask", "deny"]

MODEL_CALL = "llm.chat"
"""The capability that a request to a model needs."""
MODEL_REPLY = "a model's reply to your key"
"""What the guard's card calls one. It names any other private result in preference."""


class Flag(NamedTuple):
    """One thing about a call that a rule can test."""

    value: Any
    set: bool = True
    """False when `value` is only the default."""


class Address(msgspec.Struct, frozen=True):
    """Where an HTTP request goes, whatever its action is called."""

    methods: tuple[str, ...]
    """The one that is sent, then any that the request asks its server to use instead."""
    host: str
    port: int
    path: str
    """As it goes on the wire."""


class FileNames(msgspec.Struct, frozen=True):
    """The absolute names by which a call reaches its file."""

    workspace: str
    resolved: str
    through: tuple[str, ...] = ()
    """As asked for, and after each link on the way."""
    in_worktree: str = ""
    """Where the file is a git worktree's copy of one in the workspace, that one's relative name."""


class CommandFacts(msgspec.Struct, frozen=True, omit_defaults=True):
    """What a rule can know of a command line, or of one program in it, besides its `argv`."""

    line: str = ""
    """The whole text. It is empty on a part, and where the text is not all that the call does."""
    known_words: int | None = None
    """How many of the first words are certain, where the shell works out the next."""
    read_only: bool = False
    """This one program only looks, and only inside the workspace."""
    unsandboxed: bool = False
    """An agent asks to run it outside the agent's own sandbox."""
    inner_at: int = 0
    """For a program such as `sudo`, the index of the last word that names what it runs."""

    def flag(self, name: str) -> Flag:
        value = getattr(self, name)
        return Flag(None if value == "" else value, bool(value))


COMMAND_FLAGS = ("line", "read_only", "unsandboxed")
"""The fields of `CommandFacts` that a rule can test."""


class Binding(msgspec.Struct, frozen=True, omit_defaults=True, rename="camel"):
    """What gives a payload its meaning. An approval is void once any of it changes."""

    account: str = ""
    """The ref of the key or the OAuth account that the call is made with."""
    path: str = ""
    """Absolute, with every link resolved, as is `to`."""
    to: str = ""
    prior: str | None = None
    """A hash of what is at `path` now, or None if nothing is."""
    to_prior: str | None = None
    prior_mode: int | None = None
    files: tuple["Binding", ...] = ()
    """One for each file, where a call changes several."""
    cwd: str = ""
    scopes: list[str] = []
    method: str = ""
    request: Object | None = None
    """With `method`, the request that a catalog's command comes to."""
    definition: str = ""
    """A hash of the MCP tool as its server lists it."""
    reaches: str = ""
    """A hash of the command or the URL by which the MCP server is reached."""

    @property
    def paths(self) -> list[str]:
        return [path for path in (self.path, self.to) if path]


class _Tagged(msgspec.Struct, frozen=True, omit_defaults=True, tag=True):
    """Stores a subject with the name of its class, so those names must not change."""


class HttpRequest(_Tagged, frozen=True):
    """A request, whether a program wrote it out or a catalog's command stands for it."""

    method: str
    url: str
    stand_in: str = ""
    """The ref of the one stand-in that it carries. An undo must act as the same account."""
    texts: tuple[str, ...] = ()
    """What its Blobs hold, where that is text."""
    encodes: Literal["mail", "file", "push"] | None = None
    """What its body holds in a form that nobody could read, and that a card puts into words."""
    is_graphql: bool = False
    is_billed: bool = False
    """A model's provider charges for it, whatever a catalog calls it."""
    named: Object = {}
    """What its title names besides its flags, such as a push's refs. No rule can test these."""
    answers: Object | None = None
    """The reads that a command is made from, by key, so that another process can check an edit."""
    unfinished: str = ""
    """Why a command cannot be sent as it is."""


class FileAccess(_Tagged, frozen=True):
    """A read of files, or a change to them. The binding has their resolved paths."""

    names: tuple[str, ...] = ()
    """As rules see them: relative when inside the workspace."""
    diff: str | None = None
    is_diffed_from_disk: bool = False
    """The new content in `diff` comes from a file, and not from the payload alone."""
    new_mode: int | None = None
    is_doubtful: bool = False
    """It takes back changes that a person may have made, so only that person can choose it."""


class ShellCommand(_Tagged, frozen=True):
    """A command line for a shell."""

    line: str
    is_confined: bool = False
    """It cannot reach the keyring or anyconsole's own files."""


class McpTool(_Tagged, frozen=True):
    """A call of an MCP server's tool."""

    server: str
    tool: str
    description: str = ""
    change: str = ""
    """How its definition differs from the pinned one, as a diff."""
    has_untrusted_mark: bool = False
    """Its server marks it read-only, and the user has not said that such marks are trusted."""


class KeyWanted(_Tagged, frozen=True):
    """An API key that a call needs, and that the run lacks."""

    ref: str
    label: str
    hosts: list[str]
    hosts_are_bound: bool
    is_demo: bool = False


class KeyForHost(_Tagged, frozen=True):
    """A key that is bound to no host, and the one to which a request would carry it."""

    ref: str
    host: str
    fingerprint: str
    """Of its value, so that an answer does not stand for another key of the same name."""
    variable: str = ""
    """The one that a credential's key came from, if any."""

    @property
    def key(self) -> str:
        """The key as its owner knows it."""
        variable = self.ref.removeprefix("env.") if self.ref.startswith("env.") else self.variable
        return f"${variable}" if variable else self.ref


class ConsentWanted(_Tagged, frozen=True):
    """OAuth consent that a call needs."""

    provider: str
    scopes: list[str]
    account: str | None = None


Subject = HttpRequest | FileAccess | ShellCommand | McpTool | KeyWanted | KeyForHost | ConsentWanted
"""What a call is about. Cards, titles, the guard and undo go by its type."""


class Facts(msgspec.Struct, frozen=True, omit_defaults=True):
    """All that is known of a call. A rule is matched against nothing else."""

    action: str
    mutates: bool
    capability: str
    flags: dict[str, Flag] = {}
    parsed: bool = True
    """False when the flags do not tell the whole story, so that no rule may allow the call."""
    housekeeping: bool = False
    """It only keeps the run going, so wildcard rules, dry runs and budgets leave it alone."""
    exempt: bool = False
    """Nothing gates the call: it reaches nothing, as usage text does, or it is the run itself."""
    sensitive: bool = False
    """A read that asks as a write does, such as one outside the workspace."""
    futile: bool = False
    """A write that is known to fail. Nobody is asked about it, and its effect refuses it."""
    target: tuple[str, ...] = ()
    """The flags that a narrow pattern for this call would pin."""
    also: tuple["Facts", ...] = ()
    """Other actions that the same request amounts to. Their deny and ask rules apply too."""
    for_rules_on: tuple[str, ...] | None = None
    """Set on one of `also` that the call only counts as. A rule that covers the call itself has
    had its say; of the others, if flags are named, only those apply that test one of them."""
    parts: tuple["Facts", ...] = ()
    """Further changes that the call makes, such as a patch's other files. Each must be allowed."""
    address: Address | None = None
    file: FileNames | None = None
    command: CommandFacts | None = None
    protected: str = ""
    """A name in the file's path, such as `.git`, that an allow must spell in order to hold."""
    contained: bool = False
    """It acts only within a sandbox, so it passes unless a rule says otherwise."""

    # No verdict depends on the rest, so a record does not keep it.
    binding: Binding = Binding()
    subject: Subject | None = None
    wording: str = ""
    """The template of its title: `{name}` is a flag or a field, and `{}` is the subject."""
    summary: str = ""
    """What the action does, for the heading of its card."""
    details: tuple[tuple[str, str], ...] = ()
    """Rows for its card, each a label and a text. They stand in for the payload's fields."""
    warnings: tuple[str, ...] = ()
    hint: str = ""
    """What else bears on the verdict, such as a setting that would change it."""
    undo: str | None = None
    """None if it cannot be undone. Otherwise any caveat, which is empty when it plainly can."""
    agent_fields: tuple[str, ...] | None = None
    """Set for a wrapped agent's own tool: the fields of its input that `subject` accounts for."""

    @property
    def is_compound(self) -> bool:
        """Whether it is a command line that does nothing but run its `parts`."""
        return bool(self.command and self.parsed and self.parts and not self.flags)

    @property
    def only_looks(self) -> bool:
        """Whether it is a command line of which every program is read-only."""
        is_look = self.is_compound or bool(self.command and self.command.read_only and self.parsed)
        return is_look and all(part.only_looks for part in self.parts)

    @property
    def can_be_allowed(self) -> bool:
        """Whether some narrow rule could allow it, if only one on its whole line."""
        return self.parsed or bool(self.command and self.command.line)

    @property
    def is_model_call(self) -> bool:
        return self.capability == MODEL_CALL

    @property
    def is_billed(self) -> bool:
        return bool(self.request and self.request.is_billed)

    @property
    def diff(self) -> str | None:
        return self.subject.diff if isinstance(self.subject, FileAccess) else None

    @property
    def request(self) -> HttpRequest | None:
        return self.subject if isinstance(self.subject, HttpRequest) else None

    def and_parts(self) -> "list[Facts]":
        """These facts, and those of each part, however nested."""
        return [self, *(each for part in self.parts for each in part.and_parts())]

    def warning_of(self, *warnings: str | None) -> "Facts":
        """These facts, with more warnings for the card. Empty ones are left out."""
        every = dict.fromkeys([*self.warnings, *filter(None, warnings)])
        return msgspec.structs.replace(self, warnings=tuple(every))

    def as_judged(self) -> "Facts":
        """The part that a verdict depends on. The rest may be large."""
        return Facts(*msgspec.structs.astuple(self)[: self.__struct_fields__.index("binding")])
