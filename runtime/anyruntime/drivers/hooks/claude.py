"""Starting Claude Code, whose `--settings` outrank every settings file but a managed one."""

from pathlib import Path

import msgspec

from anyruntime.drivers.hooks.agent import EVENTS, Agent
from anyruntime.files import read_text
from anyruntime.model.errors import UsageError
from anyruntime.model.values import Object, dumps, parse

_TURN_HOOKS_OFF = ("CLAUDE_CODE_SIMPLE", "CLAUDE_CODE_SAFE_MODE")


class _Merged(msgspec.Struct):
    """The parts of the user's own `--settings` that ours are added to."""

    hooks: dict[str, list[Object]] = {}
    env: Object = {}


class Claude(Agent):
    """One launch of Claude Code."""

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
        return {**theirs, "disableAllHooks": False, "hooks": merged.hooks, "env": env}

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
