"""The files that git, an agent, an editor or a shell runs by itself, outside any sandbox.

The sandbox makes them read-only, and an account of changes puts them first.
"""

import re

_NAMES = (
    *(".claude", ".claude.json", ".mcp.json", ".codex", ".gemini", ".cursor", ".windsurf"),
    *(".opencode", "opencode.json", "opencode.jsonc", ".aider.conf.yml"),
    *(".vscode", ".idea", ".zed", ".devcontainer", ".exrc", ".nvim.lua", ".dir-locals.el"),
    *(".envrc", ".direnv", "mise.toml", ".mise.toml"),
    *(".husky", ".githooks", ".pre-commit-config.yaml", ".devcontainer.json", ".pnpmfile.cjs"),
    *(".bashrc", ".bash_profile", ".profile", ".zshrc", ".zshenv", ".zprofile"),
    *(".gitconfig", ".ssh"),
)
_IN_MANY_FORMS = r"[^/]*\.code-workspace|\.?lefthook(-local)?\.(ya?ml|toml|json)"
_IN_GIT = r"[^/]*\.git/(modules/.+/|worktrees/[^/]+/)?(hooks|config|config\.worktree|commondir)"
_PATTERN = re.compile(
    rf"(^|/)({'|'.join(map(re.escape, _NAMES))}|{_IN_MANY_FORMS}|{_IN_GIT})(/|\Z)", re.DOTALL
)
# Claude Code keeps whole checkouts there, and each is judged from its own top.
_WORKTREES = re.compile(r"(^|.*/)\.claude/worktrees(/|\Z)", re.DOTALL)


def runs_later(path: str) -> bool:
    """Whether `path`, relative to the workspace, is such a file or lies in a folder of them."""
    return bool(_PATTERN.search(_WORKTREES.sub("", path)))
