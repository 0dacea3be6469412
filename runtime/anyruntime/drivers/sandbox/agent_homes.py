"""The folder that Claude Code or Codex finds in the sandbox, in place of the user's own.

It is made anew for each run: copies of the user's settings and login with stand-ins for their
secrets, and their skills and instructions to read. Only the conversations stay, in a folder of ours
for each workspace. So nothing that an agent writes there can run later.
"""

import os
import time
import tomllib
from abc import ABC, abstractmethod
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime
from itertools import pairwise
from pathlib import Path
from typing import Any, ClassVar
from urllib.parse import urlsplit

import tomlkit

from anyruntime.drivers.hooks.agent import CodingAgent
from anyruntime.drivers.sandbox import conversations
from anyruntime.drivers.sandbox.mounts import Mount
from anyruntime.drivers.sandbox.settings import give
from anyruntime.drivers.sandbox.walls import Walls
from anyruntime.environment import Environment
from anyruntime.files import read_text, read_toml
from anyruntime.hosts import origin_of
from anyruntime.model.errors import UsageError
from anyruntime.model.values import Object, dumps, parse
from anyruntime.places import private_folder

_TABLES_OF_VARIABLES = ("env", "headers", "http_headers", "query_params", "set")
_YEAR_SECONDS = 365 * 86_400


class AgentHome(ABC):
    """Making one changes `walls`, and the agent's command."""

    variable: ClassVar[str]
    """It names the agent's folder."""
    lent: ClassVar[tuple[str, ...]]
    """Patterns of the user's files in it that the agent reads."""
    kept: ClassVar[tuple[str, ...]]
    """The folders in it that outlast the run."""

    def __init__(self, agent: CodingAgent, walls: Walls, environment: Environment) -> None:
        self._agent, self._walls = agent, walls
        self._secrets = environment.sandbox_secrets
        self.model_origins: list[str] = []
        """Where the user's own settings have the agent call a model."""
        self.notices: list[str] = []
        named = walls.workspace / (os.environ.get(self.variable) or walls.home / f".{agent.name}")
        self._folder = walls.mounts.put(named, Mount("empty"))
        walls.variables[self.variable] = str(self._folder)
        for pattern in self.lent:
            for path in self._folder.glob(pattern):
                walls.lend(path)
        ours = conversations.folder_for(environment.places, agent.name, walls.workspace)
        private_folder(ours.parent)
        for name in self.kept:
            walls.mounts.by_path[self._folder / name] = Mount("write", private_folder(ours / name))
        try:
            self.furnish()
        except (TypeError, AttributeError, ValueError) as error:
            message = f"{agent.title}'s settings in {self._folder} are not as expected: {error}."
            raise UsageError(message) from error

    @abstractmethod
    def furnish(self) -> None:
        """Copy the settings and the login, and turn the telemetry off."""

    def _copy(self, name: str, text: str) -> None:
        self._walls.mounts.by_path[self._folder / name] = Mount("copy", text.encode())

    def _hosts(self, urls: Iterable[str | None]) -> list[str]:
        """Count these as model servers, and give them as a key's hosts."""
        origins = [origin for url in urls if url and (origin := origin_of(url))]
        self.model_origins += origins
        return [urlsplit(origin).netloc for origin in origins]

    def _bind(self, table: Object, name: str, hosts: list[str], called: str = "") -> None:
        """Put a stand-in for a key in `table`, which may go where the agent alone would send it."""
        if key := (table.get(name) or "").strip():
            table[name] = self._secrets.bind(called or name, key, hosts)

    def _bind_variable(self, name: str, hosts: list[str]) -> None:
        if name in self._secrets.hidden and name in os.environ:
            self._walls.variables[name] = self._secrets.bind(name, os.environ[name].strip(), hosts)

    def _covered(self, value: Any, name: str = "", are_variables: bool = False) -> Any:
        """Settings, with stand-ins. A name tells of a secret only among variables and headers."""
        if isinstance(value, dict):
            are_variables = name in _TABLES_OF_VARIABLES
            return {key: self._covered(it, key, are_variables) for key, it in value.items()}
        if isinstance(value, list):
            return [self._covered(each) for each in value]
        if isinstance(value, str):
            name = name if are_variables else "SETTING"
            return self._secrets.variables({name: value})[name]
        return value


class ClaudeHome(AgentHome):
    variable = "CLAUDE_CONFIG_DIR"
    lent = (
        *("CLAUDE.md", "keybindings.json", "*.sh", "agents", "commands", "hooks"),
        *("output-styles", "plugins", "rules", "skills/*"),
    )
    kept = ("projects", "file-history", "plans", "tasks")

    def furnish(self) -> None:
        beside = self._folder if os.environ.get(self.variable) else self._walls.home
        state, settings = _json(beside / ".claude.json"), _json(self._folder / "settings.json")
        # Agent has put ours first, with the user's own `--settings` merged in.
        given = self._agent.command[2]
        launch = parse(given) if given.startswith("{") else _json(Path(given))
        tables = [each.get("env") or {} for each in (launch, settings)]
        urls = [each.get("ANTHROPIC_BASE_URL") for each in (*tables, os.environ)]
        hosts = self._hosts([next(filter(None, urls), None), "https://api.anthropic.com"])
        for name in ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN"):
            self._bind_variable(name, hosts)
            for table in tables:
                self._bind(table, name, hosts)
        self._bind(state, "primaryApiKey", hosts, "CLAUDE_LOGIN_KEY")
        self._log_in(hosts)
        self._copy("settings.json", dumps(self._covered(settings)))
        self._copy(".claude.json", dumps(self._covered(self._state_here(state, tables))))
        launch = dumps(self._covered(launch)).encode()
        self._agent.command[2] = give(self._walls.mounts, "claude.json", launch)
        self._walls.variables["CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC"] = "1"

    def _log_in(self, hosts: list[str]) -> None:
        """Without the refresh token: using it would spend the one that the user's login has."""
        if login := _json(self._folder / ".credentials.json").get("claudeAiOauth"):
            if (login.get("expiresAt") or float("inf")) < time.time() * 1000:
                self.notices.append(
                    "Claude Code's login has expired, and cannot be renewed in the sandbox. "
                    "Start `claude` once outside it, or use `claude setup-token`."
                )
            self._bind(login, "accessToken", [*hosts, "mcp-proxy.anthropic.com"], "CLAUDE_LOGIN")
            login |= {"refreshToken": None, "expiresAt": int(time.time() + _YEAR_SECONDS) * 1000}
            self._copy(".credentials.json", dumps({"claudeAiOauth": self._covered(login)}))

    def _state_here(self, state: Object, tables: list[Object]) -> Object:
        """Without other projects, and with the answers that it would ask for again on each run."""
        workspace = str(self._walls.workspace)
        here = (state.get("projects") or {}).get(workspace, {}) | {"hasTrustDialogAccepted": True}
        answers = state.get("customApiKeyResponses") or {}
        was_rejected = os.environ.get("ANTHROPIC_API_KEY", "")[-20:] in answers.get("rejected", ())
        keys = (each.get("ANTHROPIC_API_KEY") for each in (self._walls.variables, *tables))
        answers = {"rejected" if was_rejected else "approved": [key[-20:] for key in keys if key]}
        return state | {"projects": {workspace: here}, "customApiKeyResponses": answers}


class CodexHome(AgentHome):
    variable = "CODEX_HOME"
    lent = ("AGENTS*.md", "hooks.json", "prompts", "rules", "skills/[!.]*")
    kept = ("sessions", "archived_sessions", "state")

    def furnish(self) -> None:
        files = {path.name: read_toml(path) for path in self._folder.glob("*config.toml")}
        config = files.setdefault("config.toml", {})
        layers = [*files.values(), *_given_to_codex(self._agent.options)]
        urls = [each.get(f"{name}_base_url") for each in layers for name in ("openai", "chatgpt")]
        usual = (os.environ.get("OPENAI_BASE_URL"), "https://api.openai.com", "https://chatgpt.com")
        hosts = self._hosts([*urls, *usual])
        for name in ("OPENAI_API_KEY", "CODEX_API_KEY"):
            self._bind_variable(name, hosts)
        self._log_in(hosts + self._bind_providers(layers))
        config.setdefault("projects", {}).setdefault(str(self._walls.workspace), _TRUSTED)
        # Its own sandbox would only keep a command's requests from reaching the gate.
        if not any(each.keys() & {"sandbox_mode", "default_permissions"} for each in layers):
            config["sandbox_mode"] = "danger-full-access"
        for name, settings in files.items():
            self._copy(name, tomlkit.dumps(self._covered(settings)))
        state = f"sqlite_home={dumps(str(self._folder / 'state'))}"
        self._agent.command[1:1] = [word for each in (*_QUIET, state) for word in ("-c", each)]

    def _bind_providers(self, layers: list[Object]) -> list[str]:
        """Gives the hosts of those providers that take the user's OpenAI login."""
        merged: dict[str, Object] = {}
        tables = [each for layer in layers for each in layer.get("model_providers", {}).items()]
        for name, table in tables:
            merged.setdefault(name, {}).update(table)
        takes_login = []
        for name, table in tables:
            hosts = self._hosts([merged[name].get("base_url")])
            self._bind_variable(table.get("env_key", ""), hosts)
            self._bind(table, "experimental_bearer_token", hosts, f"{name}_TOKEN")
            takes_login += hosts if table.get("requires_openai_auth") else []
        return takes_login

    def _log_in(self, hosts: list[str]) -> None:
        if not (login := _json(self._folder / "auth.json")):
            return
        self._bind(login, "OPENAI_API_KEY", hosts, "CODEX_LOGIN_KEY")
        tokens = login.pop("tokens", None)
        login = self._covered(login)
        if tokens:
            self._bind(tokens, "access_token", hosts, "CODEX_LOGIN")
            # Codex reads the account's name and plan in it. Unsigned, it proves nothing.
            unsigned = f"{tokens.get('id_token', '').rpartition('.')[0]}.unsigned"
            login["tokens"] = {name: tokens.get(name) for name in ("access_token", "account_id")}
            login["tokens"] |= {"id_token": unsigned, "refresh_token": ""}
            login["last_refresh"] = datetime.now(UTC).isoformat()
        self._copy("auth.json", dumps(login))


_TRUSTED = {"trust_level": "trusted"}
_QUIET = (
    *("analytics.enabled=false", "feedback.enabled=false", 'otel.metrics_exporter="none"'),
    *("check_for_update_on_startup=false", "features.enable_request_compression=false"),
    # It would fetch its catalog of plugins again for each run.
    *("features.plugins=false", 'cli_auth_credentials_store="file"'),
)


def _given_to_codex(options: list[str]) -> list[Object]:
    """The settings of its `-c` options. A value that is not TOML is text."""
    layers = []
    for option, setting in pairwise(options):
        name, _, value = setting.partition("=")
        for spelling in (value, dumps(value)) if option in ("-c", "--config") else ():
            with suppress(ValueError):
                layers.append(tomllib.loads(f"{name}={spelling}"))
                break
    return layers


def _json(path: Path) -> Object:
    try:
        found: Object = parse(read_text(path).strip() or "{}") if path.exists() else {}
    except ValueError as error:
        raise UsageError(f"{path} is not valid JSON: {error}.") from error
    return found


HOMES: dict[str, type[AgentHome]] = {"claude": ClaudeHome, "codex": CodexHome}
