"""Where the conversations of a sandboxed coding agent are kept, and when they go."""

import hashlib
import os
import shutil
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from anyruntime.model.runs import RunSummary
from anyruntime.places import Places
from anyruntime.store.database import Store
from anyruntime.store.runs import select_runs

_FILE_TIME_SLACK_SECONDS = 2


def folder_for(places: Places, agent: str, workspace: str | Path) -> Path:
    key = hashlib.sha256(os.fsencode(os.path.realpath(workspace))).hexdigest()[:16]
    return places.data / "agents" / f"{agent}-{key}"


def prune(store: Store, gone: Iterable[RunSummary]) -> int:
    """Delete the conversations that only the runs that are `gone` had. Gives the bytes freed.

    An agent's notes and indexes serve all of its conversations in a workspace, so they go last.
    """
    kept = select_runs(store, "json_extract(options, '$.sandbox')")
    # The newest run comes first, so each folder ends up with its oldest.
    first_start = {_folder_of(store, run): run.started_at for run in kept if run.driver == "hooks"}
    freed = 0
    for folder in {_folder_of(store, run) for run in gone if run.driver == "hooks"}:
        if not folder.is_dir():
            continue
        if start := first_start.get(folder):
            freed += _delete(folder, _is_conversation_before(start - _FILE_TIME_SLACK_SECONDS))
        else:
            freed += _delete(folder, lambda name, status: True)
            shutil.rmtree(folder, ignore_errors=True)
    return freed


def _folder_of(store: Store, run: RunSummary) -> Path:
    return folder_for(store.places, run.program, run.workspace or "/")


def _is_conversation_before(moment: float) -> Callable[[str, os.stat_result], bool]:
    return lambda name, status: name.endswith(".jsonl") and status.st_mtime < moment


def _delete(folder: Path, is_chosen: Callable[[str, os.stat_result], bool]) -> int:
    """Follows no link, since the agent can put one anywhere in there."""
    freed = 0
    for _, _, names, descriptor in os.fwalk(folder):
        for name in names:
            with suppress(OSError):
                if is_chosen(name, status := os.lstat(name, dir_fd=descriptor)):
                    os.unlink(name, dir_fd=descriptor)
                    freed += status.st_size
    return freed
