"""Git in the sandbox, where some of its files are read-only, have stand-ins or are out of sight."""

import os
import re
import shlex
import subprocess
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from anyruntime.auth.stand_ins import PREFIX
from anyruntime.drivers.sandbox.mounts import Mounts
from anyruntime.drivers.sandbox.settings import give
from anyruntime.effects.confinement import system_program
from anyruntime.files import repository_top
from anyruntime.model.errors import UsageError

# These say who commits and what a commit holds. None of them is a place for a key.
_GIT_SETTINGS = (
    r"^(user\.(name|email)|init\.defaultbranch|core\.(autocrlf|eol|excludesfile)"
    r"|filter\.lfs\.[a-z]+|pull\.[a-z]+|push\.default)$"
)
_GIT = re.compile(r"(?<![\w.-])git(?![\w./-])")
_SETS_CONFIG = re.compile(r"\bgit (config|remote|submodule|branch)\b")
# A clean filter, by which git keeps what it has staged of a file with stand-ins. It is for no other
# read-only file: git would note the real file as unchanged, and so hide a person's edit of it.
_AS_STAGED = f"""
grep -qa {PREFIX} -- "$1" && git cat-file blob ":0:$1" 2>/dev/null || cat
""".encode()


def settings_for_git(
    mounts: Mounts, workspace: Path, variables: Mapping[str, str], key_files: Collection[Path]
) -> dict[str, str]:
    """Give git the harmless part of the user's settings, which the empty home would take away,
    and keep it from committing a stand-in."""
    if not (git := system_program("git")):
        return {}
    listing = [git, "config", "--global", "--includes", "--null", "--get-regexp", _GIT_SETTINGS]
    listed = subprocess.run(listing, cwd=workspace, capture_output=True, stdin=subprocess.DEVNULL)
    settings = {"include.path": os.environ.get("GIT_CONFIG_SYSTEM", "/etc/gitconfig")}
    for entry in os.fsdecode(listed.stdout).split("\0")[:-1]:
        name, has_value, value = entry.partition("\n")
        settings[name] = value if has_value else "true"
    usual = Path(os.environ.get("XDG_CONFIG_HOME") or "~/.config", "git/ignore")
    ignored = Path(os.path.expanduser(settings.get("core.excludesfile", usual)))
    ignoring = b""
    with suppress(OSError):
        ignoring = ignored.read_bytes() if ignored.is_absolute() else b""
    # Or else `git add -A` would commit their stand-ins.
    ignoring += _patterns(key_files, "/{}")
    if ignoring and (key_files or not mounts.shows(ignored)):
        settings["core.excludesfile"] = give(mounts, "gitignore", ignoring)
    if attributes := _patterns(key_files, "/{} filter=anyconsole"):
        settings["core.attributesfile"] = give(mounts, "gitattributes", attributes)
        settings["filter.anyconsole.clean"] = f"sh {give(mounts, 'as-staged', _AS_STAGED)} %f"
    if token := next(filter(variables.get, ("GH_TOKEN", "GITHUB_TOKEN")), None):
        answer = f"!echo username=x-access-token; echo password=${token}; :"
        settings["credential.https://github.com.helper"] = answer
    text = "".join(_git_setting(name, value) for name, value in settings.items())
    return {"GIT_CONFIG_SYSTEM": give(mounts, "gitconfig", os.fsencode(text))}


def _git_setting(name: str, value: str) -> str:
    section, _, key = name.rpartition(".")
    section, _, subsection = section.partition(".")
    quoted = value.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")
    heading = f'{section} "{subsection}"' if subsection else section
    return f'[{heading}]\n{key} = "{quoted}"\n'


def _patterns(paths: Iterable[Path], form: str) -> bytes:
    """Write each path in `form`, from its repository's top. `?` stands for any odd byte."""
    names = (path.relative_to(top) for path in paths if (top := repository_top(path.parent)))
    plain = (re.sub(rb"[^\w./-]", b"?", bytes(name)).decode() for name in names)
    return "".join(f"\n{form.format(name)}\n" for name in plain).encode()


def about_tracked(key_files: Iterable[Path]) -> Iterator[str]:
    """Warn of each file with stand-ins that git tracks, and so takes for changed."""
    for path in sorted(key_files):
        with suppress(OSError):
            top = repository_top(path.parent)
            # Running git here, outside, could run a program that the repository's config names.
            if top and bytes(path.relative_to(top)) + b"\0" in (top / ".git/index").read_bytes():
                yield (
                    f"Git tracks {path}, and takes its stand-ins for a change, which stops a "
                    "rebase. No commit gets them. If they stand for no secrets, use --env NAME."
                )


def require_whole_tree(mounts: Mounts, workspace: Path) -> None:
    """Refuse a repository whose files are partly out of sight, since a commit would drop those."""
    if (
        (top := repository_top(workspace))
        and mounts.can_change(top / ".git")
        and not mounts.shows(top)
    ):
        raise UsageError(
            f"git would take the rest of {top} for deleted. Start in that folder, or add "
            f"--read {shlex.quote(str(top))}"
        )


def why_git_may_fail(mounts: Mounts, workspace: Path, command: str) -> str | None:
    """Say what the sandbox keeps from the git of a command line, and how to lend it."""
    if not _GIT.search(command) or (top := repository_top(workspace)) is None:
        return None
    folder = top / ".git"
    with suppress(OSError):
        named = os.fsdecode(folder.read_bytes()).removeprefix("gitdir: ").strip()
        folder = Path(os.path.realpath(top / named))
        folder = folder.parent.parent if folder.parent.name == "worktrees" else folder
    if not mounts.can_change(folder):
        tree = "" if mounts.shows(top) else f"--read {shlex.quote(str(top))} "
        return (
            f"Its repository is outside the sandbox. Lend it with {tree}"
            f"--write {shlex.quote(str(folder))}"
        )
    if _SETS_CONFIG.search(command) and not mounts.can_change(config := folder / "config"):
        name = shlex.quote(os.path.relpath(config, workspace))
        return f"If git found its config busy: that is read-only here. --write {name} lends it."
    return None
