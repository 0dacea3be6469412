"""Thin callers of the syscalls that need no more than a payload."""

from typing import Any

from anyruntime.guest.door import effect, given


def env(name: str, default: Any = None) -> Any:
    """An environment variable that the user's config lets programs see."""
    variable = effect("env.get", {"name": name})
    return variable["value"] if variable["present"] else default


def uuid4() -> str:
    """A new UUID, on the record."""
    dashed: str = effect("uuid4")["hex"]
    return dashed


class Bao:
    """The run's presence in the console."""

    def status(self, line: str) -> Any:
        """Set the live status line; "" clears it."""
        return effect("bao.status", {"line": line})


class Config:
    """Settings that last from run to run."""

    def get(self, key: str) -> Any:
        """The value of a key. Raises EffectError if it is unset or secret."""
        return effect("config.get", {"key": key})["value"]

    def set(self, key: str, value: Any) -> Any:
        """Store a JSON value."""
        return effect("config.set", {"key": key, "value": value})


class Runtime:
    """How this run is wired."""

    def get(self, key: str) -> Any:
        """One of any.base_url, bao.space, overlays.aliases and shell."""
        return effect("runtime.get", {"key": key})["value"]


class Mailbox:
    """Messages from the user to this run."""

    def drain(self, wait: bool = False) -> Any:
        """Take the list of waiting items; with `wait`, block until there is one."""
        return effect("mailbox.drain", {"wait": True} if wait else {})["items"]


class Fuel:
    """The run's budget of computation."""

    def state(self) -> Any:
        """`{remaining, budget}`."""
        return effect("fuel.state")


class OAuth:
    """Accounts. A program never sees a token."""

    def connect(
        self,
        provider: str,
        scopes: list[str] | None = None,
        timeout: float | None = None,
        *,
        account: str | None = None,
        **options: Any,
    ) -> Any:
        """Ask the user for consent."""
        payload = given(provider=provider, scopes=scopes, timeout=timeout, account=account)
        return effect("oauth.connect", payload | options)

    def status(self, provider: str, *, account: str | None = None) -> Any:
        """`{connected, pending, scopes, account, expiresAt}`."""
        return effect("oauth.status", given(provider=provider, account=account))

    def disconnect(self, provider: str, *, account: str | None = None) -> Any:
        """Revoke and forget a grant."""
        return effect("oauth.disconnect", given(provider=provider, account=account))


class ToolResult(dict[str, Any]):
    """What an MCP tool answered: `{content, isError?, structuredContent?}`."""

    @property
    def text(self) -> str:
        return "\n".join(part["text"] for part in self.get("content") or () if "text" in part)


class Mcp:
    """The MCP servers that the user has configured."""

    def call(self, server: str, tool: str, /, **arguments: Any) -> ToolResult:
        """Call a tool. The result has `.text`, and `isError` if the tool failed."""
        payload = {"server": server, "tool": tool, "arguments": arguments}
        return ToolResult(effect("mcp.call", payload))

    def tools(self, server: str) -> Any:
        """A list of `{name, description, inputSchema}`."""
        return effect("mcp.tools", {"server": server})["tools"]


class Effects:
    """Read the trace of this run, or of a past one."""

    def of(
        self,
        cell_id: str | None = None,
        *,
        span: str | None = None,
        run: str | None = None,
        all: bool = False,
    ) -> Any:
        """The direct children of a cell, a span or a run."""
        scope = given(cell=cell_id, span=span, run=run, all=all or None)
        return effect("trace.effects_of", scope)["records"]

    def get(self, seq: int, *, run: str | None = None) -> Any:
        """One whole record."""
        return effect("trace.effect_get", given(seq=seq, run=run))

    def runs(
        self, program: str | None = None, limit: int = 50, *, filter: Any = None, sort: Any = None
    ) -> Any:
        """Summaries of runs, newest first."""
        search = given(program=program, limit=limit, filter=filter, sort=sort)
        runs = effect("trace.runs", search)["runs"]
        return [{name: _seconds(value) for name, value in run.items()} for run in runs]

    def query(self, pipeline: list[Any], coll: str = "records") -> Any:
        """Aggregate over every recorded run."""
        return effect("trace.query", {"pipeline": pipeline, "coll": coll})["records"]

    def stats(self, run: str) -> Any:
        """The turns, tokens and cost of a run."""
        return effect("trace.stats", {"run": run})


def _seconds(value: Any) -> Any:
    return value["$date"] / 1000 if isinstance(value, dict) and "$date" in value else value
