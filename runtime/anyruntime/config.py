"""The user's config.toml."""

import re
from typing import Annotated, Literal

import msgspec

from anyruntime.files import read_toml
from anyruntime.hosts import origin_of
from anyruntime.model.errors import UsageError
from anyruntime.model.notifications import Event
from anyruntime.places import Places

MCP_NAME = r"^[A-Za-z0-9_-]{1,64}\Z"

_MCP_URL = r"https?://[^\s/@?#]+(/\S*)?"
_MCP_HEADER = r"(?i)(?!mcp-|content-|(accept|host|connection|transfer-encoding)\Z)[a-z0-9_-]+"
_MCP_KEY = r"[a-z]+\.key\.[\w.@+-]+"
_Seconds = Annotated[float, msgspec.Meta(gt=0, le=10**6)]


class Section(msgspec.Struct, forbid_unknown_fields=True, frozen=True, kw_only=True):
    """A mistyped key is an error, so that a setting is never silently ignored."""


class AnyServer(Section, frozen=True):
    """`[any]`: the `any` server that programs may use."""

    base_url: str | None = None
    space: str | None = None


class Llm(Section, frozen=True):
    """`[llm]`: where models answer."""

    origins: list[str] = []
    """Origins, besides the known providers and loopback, whose completion routes are reads."""


class Env(Section, frozen=True):
    """`[env]`: the environment that programs see."""

    allow: list[str] = []
    """All that `env.get` and `os.environ` can see."""


class CredentialBinding(Section, frozen=True):
    """`[credentials.REF]`: where a key comes from, and where it may go."""

    hosts: list[str] | None = None
    """Exact `host[:port]`."""
    env: str | None = None
    """The variable that holds the value; otherwise the keyring does."""
    in_body: bool = False
    """Its stand-in is swapped in a request's body too, which its hosts may well publish."""


class OAuthSettings(Section, frozen=True):
    """A provider of the user's own, or their changes to a shipped one."""

    authorize_url: str | None = None
    token_url: str | None = None
    revoke_url: str | None = None
    client_id: str | None = None
    client_secret_env: str | None = None
    """The variable that holds the client secret; otherwise the keyring does."""
    default_scopes: list[str] | None = None
    hosts: list[str] | None = None
    auth_params: dict[str, str] | None = None
    client_auth: Literal["post_body", "basic", "none"] | None = None
    redirect_uri: str | None = None


class ToolSettings(Section, frozen=True):
    """`[tools.ID]`: the user's changes to a catalog."""

    base_url: str | None = None
    """Where a self-hosted instance of the service answers."""
    credential: str | None = None
    """A credential ref in place of the catalog's; "" sends none."""
    graphql: str | None = None
    """The URL of a GraphQL endpoint, which then needs no catalog file."""


class McpServer(Section, frozen=True):
    """`[mcp.NAME]`: an MCP server, for the relay and for programs."""

    command: Annotated[list[str], msgspec.Meta(min_length=1)] | None = None
    url: str | None = None
    trust_hints: bool = False
    """A tool marked readOnlyHint is a read. Otherwise every tool is a write."""
    env: dict[str, str] = {}
    """For a command: each variable, and the ref of the key that it gets."""
    credential: str | None = None
    """For a url: the ref of a key or an account."""
    header: Annotated[str, msgspec.Meta(pattern=r"^[A-Za-z0-9_-]+\Z")] = "Authorization"
    headers: dict[str, str] = {}
    """For a url: more headers. A value such as "mcp.key.NAME" is the ref of a key."""
    hold_timeout: _Seconds = 600
    """How long a client's call may wait for approval."""
    timeout: _Seconds = 300
    """How long a program waits for an answer."""

    def __post_init__(self) -> None:
        if self.url is not None and (self.command or self.env):
            raise ValueError("a server with a `url` has no `command` or `env`")
        if self.url is not None and not (re.fullmatch(_MCP_URL, self.url) and origin_of(self.url)):
            raise ValueError("`url` is http(s)://host[:port]/path, with no user or password")
        if self.headers and not self.url:
            raise ValueError("`headers` go with a `url`")
        for name, value in self.headers.items():
            if not re.fullmatch(_MCP_HEADER, name):
                raise ValueError(f"{name!r} is no header's name, or is one that MCP itself sets")
            if not re.fullmatch(r"([!-~]([ -~]*[!-~])?)?", value):
                raise ValueError(f"the header {name} takes one line of ASCII, without outer spaces")
        if self.credential and not self.url:
            raise ValueError("`credential` goes with a `url`; a command gets its keys by `env`")
        # The value is not quoted, since it may be the key itself.
        if not all(re.fullmatch(r"[\w@+-]+\.[\w.@+-]+", ref) for ref in self.env.values()):
            raise ValueError('`env` gives each variable the ref of a key, such as "mcp.key.NAME"')

    @property
    def is_reachable(self) -> bool:
        return bool(self.command or self.url)

    @property
    def key_refs(self) -> list[str]:
        """The keys that its variables and headers get."""
        in_headers = [ref for ref in self.headers.values() if re.fullmatch(_MCP_KEY, ref)]
        return [*self.env.values(), *in_headers]


class GateSettings(Section, frozen=True):
    """`[gate]`: what asks in every run."""

    guard: bool = False


class SandboxSettings(Section, frozen=True):
    """`[sandbox]`: what every sandboxed run is lent."""

    read: list[str] = []
    write: list[str] = []
    connect: list[str | int] = []
    default: bool = False
    """`wrap claude` and `wrap codex` use the sandbox unless `--no-sandbox` is given."""


class Notify(Section, frozen=True):
    """`[notify]`: how a person who has walked away is reached."""

    command: list[str] = []
    urls: list[str] = []
    """For Apprise."""
    events: list[Event] = msgspec.field(default_factory=lambda: ["hold", "error"])
    terminal: bool = True


class UserConfig(Section, frozen=True):
    """The whole file."""

    any: AnyServer = AnyServer()
    aliases: dict[str, str] = {}
    llm: Llm = Llm()
    env: Env = Env()
    gate: GateSettings = GateSettings()
    sandbox: SandboxSettings = SandboxSettings()
    notify: Notify = Notify()
    credentials: dict[str, CredentialBinding] = {}
    oauth: dict[str, OAuthSettings] = {}
    tools: dict[str, ToolSettings] = {}
    mcp: dict[Annotated[str, msgspec.Meta(pattern=MCP_NAME)], McpServer] = {}
    keys: dict[str, str] = {}
    """Console keys, by binding id."""


def load_config(places: Places) -> UserConfig:
    path = places.config_file
    if not path.exists():
        return UserConfig()
    try:
        return msgspec.convert(read_toml(path), UserConfig)
    except msgspec.ValidationError as error:
        raise UsageError(f"{path}: {error}. {_advice(str(error))}") from error


def _advice(complaint: str) -> str:
    if "`client_secret`" in complaint:
        return "Use `auth connect --ask-client-secret`, or name a variable in client_secret_env."
    if "unknown field" in complaint and "$.credentials" in complaint:
        return 'A ref goes in quotes, as in [credentials."local.key.NAME"], and has hosts and env.'
    return "Correct or remove that key."
