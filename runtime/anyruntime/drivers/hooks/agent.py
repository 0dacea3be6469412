"""Starting Claude Code or Codex: its command line, and a check that it runs our hooks."""

import hashlib
import os
import re
import shutil
import subprocess
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import takewhile
from pathlib import Path
from typing import Any, ClassVar, Literal

import msgspec

from anyruntime.drivers.hooks.listener import Listener
from anyruntime.files import read_text
from anyruntime.model.errors import UsageError
from anyruntime.model.values import Object, canonical, dumps, loads, parse

HOLD_SECONDS = 86_400
START_SECONDS = 30
_GRACE_SECONDS = 5

EVENTS = (
    *("SessionStart", "UserPromptSubmit", "PreToolUse", "PermissionRequest", "PostToolUse"),
    *("SubagentStart", "SubagentStop", "Stop"),
)
# A hook that blocks one of these makes the agent go on working.
_NEVER_BLOCKED = ("Stop", "SubagentStop")
_TURN_HOOKS_OFF = ("CLAUDE_CODE_SIMPLE", "CLAUDE_CODE_SAFE_MODE")
_SETTING = re.compile(r"(--config|--disable|--enable)(?:=(.*))?|(-c)=?(.+)?", re.DOTALL)
_ABOUT_HOOKS = re.compile(r"hooks\b|features(\.(codex_)?hooks)?=")
_LISTING = (
    {
        "id": 1,
        "method": "initialize",
        "params": {"clientInfo": {"name": "anyconsole", "version": ""}},
    },
    {"id": 2, "method": "hooks/list", "params": {}},
)


class CodingAgent(ABC):
    """One launch of an agent, with hooks that last as long as it does."""

    name: ClassVar[Literal["claude", "codex"]]
    title: ClassVar[str]
    takes_allow: ClassVar[bool]
    """Whether a hook says "allow" to let a call through, or says nothing."""
    elsewhere: ClassVar[tuple[str, ...]]
    """Options, and commands, with which the work is done by a process that has no hooks of ours."""
    unattended: ClassVar[tuple[str, ...]]
    """Words with which it goes to work at once, and draws no screen."""

    def __init__(self, arguments: Sequence[str], listener: Listener) -> None:
        if not (program := shutil.which(self.name)):
            raise UsageError(f"`{self.name}` is not on PATH. Install {self.title} first.")
        self.program = os.path.abspath(program)
        self.listener = listener
        self.variables = dict(os.environ)
        self.options = list(takewhile(lambda word: word != "--", arguments))
        self.rest = list(arguments[len(self.options) :])
        self.has_screen = self.draws_screen(arguments)
        for place, word in enumerate(self.options):
            if word.partition("=")[0] in self.elsewhere and (word.startswith("-") or not place):
                raise self.refusal(word)
        self.command = [self.program, *self.hooked_options(), *self.rest]

    @classmethod
    def draws_screen(cls, arguments: Sequence[str]) -> bool:
        options = takewhile(lambda word: word != "--", arguments)
        return not any(word in cls.unattended for word in options)

    @abstractmethod
    def hooked_options(self) -> list[str]:
        """The user's options, with ours. Raises UsageError for one that would undo ours."""

    @abstractmethod
    def why_hooks_are_off(self) -> str | None:
        """Found by a trial start, in which no model is called."""

    def refusal(self, words: str) -> UsageError:
        return UsageError(
            f"with `{words}`, {self.title} would work without anyconsole's hooks, so nothing "
            "would be held or recorded. Leave it out."
        )

    def handler(self, event: str) -> Object:
        blocks = event not in _NEVER_BLOCKED
        return {
            "type": "command",
            "command": self.listener.command(2 if blocks else 1),
            "timeout": HOLD_SECONDS,
            **({"onFailure": "block"} if blocks else {}),
            **({"statusMessage": "Waiting for anyconsole"} if event == "PreToolUse" else {}),
        }

    def try_out(self, options: list[str], has_answered: Callable[[], bool], ask: str = "") -> bool:
        """Start the agent apart from the terminal and the workspace, until it `has_answered`."""
        deadline, folder = time.monotonic() + START_SECONDS, self.listener.folder
        with (folder / "trial").open("wb") as output:
            pipes = {"stdin": subprocess.PIPE, "stdout": output, "stderr": output}
            process = self.start([self.program, *options], cwd=folder, bufsize=0, **pipes)
        assert process.stdin is not None
        try:
            with suppress(BrokenPipeError):
                process.stdin.write(ask.encode()) if ask else process.stdin.close()
            while process.poll() is None and time.monotonic() < deadline:
                if has_answered():
                    return True
            return has_answered()
        finally:
            process.stdin.close()
            end(process)

    @property
    def trial_output(self) -> str:
        return (self.listener.folder / "trial").read_text(errors="replace")

    def start(self, command: list[str], **popen: Any) -> "subprocess.Popen[bytes]":
        try:
            return subprocess.Popen(command, env=self.variables, **popen)
        except OSError as error:
            raise UsageError(f"{self.program} cannot be started: {error.strerror}.") from error


def end(process: "subprocess.Popen[bytes]") -> None:
    """Asked first, so that it can put the terminal back."""
    process.terminate()
    try:
        process.wait(_GRACE_SECONDS)
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()


class _Merged(msgspec.Struct):
    """The parts of the user's own `--settings` that ours are added to."""

    hooks: dict[str, list[Object]] = {}
    env: Object = {}


class Claude(CodingAgent):
    """Claude Code, whose `--settings` outrank every settings file but a managed one."""

    name = "claude"
    title = "Claude Code"
    takes_allow = True
    elsewhere = (
        *("--bare", "--safe-mode", "--bg", "--background", "--cloud", "--remote", "--desktop"),
        *("--environment", "--tmux", "agents", "attach", "respawn", "ultrareview"),
    )
    unattended = ("-p", "--print")

    def hooked_options(self) -> list[str]:
        for variable in _TURN_HOOKS_OFF:
            self.variables.pop(variable, None)
        words, others, given = iter(self.options), [], None
        for word in words:
            option, has_value, value = word.partition("=")
            if option == "--settings":
                given = value if has_value else next(words, "")
            else:
                others.append(word)
        self._settings = dumps(self._with_hooks("{}" if given is None else given))
        if given is not None:
            # The user's may hold keys, and anyone can read a command line.
            (path := self.listener.folder / "settings.json").write_text(self._settings, "utf-8")
            self._settings = str(path)
        return ["--settings", self._settings, *others]

    def _with_hooks(self, given: str) -> Object:
        try:
            theirs = parse(given if given.lstrip().startswith("{") else read_text(Path(given)))
            merged = msgspec.convert(theirs, _Merged)
        except ValueError as error:
            raise UsageError(f"--settings is not valid: {error}.") from error
        for event in (*EVENTS, "PostToolUseFailure"):
            merged.hooks.setdefault(event, []).append({"hooks": [self.handler(event)]})
        env = {**merged.env, **dict.fromkeys(_TURN_HOOKS_OFF, "0")}
        # The shell in a skill's or a slash command's text is no tool call, so no hook sees it.
        pinned = {"disableAllHooks": False, "disableSkillShellExecution": True}
        return {**theirs, **pinned, "hooks": merged.hooks, "env": env}

    def why_hooks_are_off(self) -> str | None:
        # Without the settings files, none of the user's hooks or servers start twice.
        alone = ["--setting-sources", "", "--strict-mcp-config", "--init-only"]
        options = ["--settings", self._settings, *alone]
        if self.try_out(options, lambda: self.listener.is_called(0.02)):
            return None
        return (
            "a trial start ran none. Managed settings, an invalid value in --settings, a script "
            "that adds --bare, or an old version can cause that"
        )


class Codex(CodingAgent):
    """Codex, which takes hooks from `-c`, and runs those whose hash it is told to trust."""

    name = "codex"
    title = "Codex"
    takes_allow = False
    elsewhere = ("--remote", "--cloud", "agents", "cloud", "queue", "remote-control")
    unattended = ("exec", "e", "review")

    def hooked_options(self) -> list[str]:
        settings, trust = ["features.hooks=true"], {}
        for event in EVENTS:
            handler = self.handler(event)
            settings.append(f"hooks.{event}=[{{hooks=[{_toml(handler)}]}}]")
            hashed = {"event_name": _snake(event), "hooks": [{**handler, "async": False}]}
            digest = hashlib.sha256(canonical(hashed)).hexdigest()
            trust[_key(event)] = {"enabled": True, "trusted_hash": f"sha256:{digest}"}
        settings.append(f"hooks.state={_toml(trust)}")
        ours = [word for setting in settings for word in ("-c", setting)]
        self._settings = ours + self._users_settings()
        return ours + self.options

    def _users_settings(self) -> list[str]:
        words, settings = iter(self.options), []
        for found in filter(None, map(_SETTING.fullmatch, words)):
            option, value = found[1] or found[3], found[2] or found[4] or next(words, "")
            setting = f"features.{value}=" if option == "--disable" else value
            if option != "--enable" and _ABOUT_HOOKS.match(re.sub(r"""[\s"']""", "", setting)):
                raise self.refusal(f"{option} {value}")
            settings += [option, value]
        return settings

    def why_hooks_are_off(self) -> str | None:
        def has_answered() -> bool:
            time.sleep(0.02)
            return self._listed() is not None

        ask = "".join(dumps(request) + "\n" for request in _LISTING)
        if not self.try_out([*self._settings, "app-server"], has_answered, ask):
            return "it did not list them in a trial start. It may be too old, or its config invalid"
        states = {
            hook.get("key"): hook.get("trustStatus") if hook.get("enabled") else "turned off"
            for hook in self._listed() or ()
        }
        for event in EVENTS:
            if (state := states.get(_key(event), "missing")) != "trusted":
                return (
                    f"it lists our {event} hook as {state}. Managed config, a script that adds "
                    "--disable hooks, or another version can cause that"
                )
        return None

    def _listed(self) -> list[Object] | None:
        for line in self.trial_output.split("\n"):
            with suppress(ValueError):
                match loads(line):
                    case {"id": 2, "result": {"data": [{"hooks": list(hooks)}, *_]}}:
                        return hooks
                    case {"id": 2}:
                        return []
        return None


def _snake(event: str) -> str:
    return re.sub(r"\B(?=[A-Z])", "_", event).lower()


def _key(event: str) -> str:
    return f"/<session-flags>/config.toml:{_snake(event)}:0:0"


def _toml(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ",".join(f"{dumps(key)}={_toml(it)}" for key, it in value.items()) + "}"
    return dumps(value)
