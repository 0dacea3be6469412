"""The `replay_golden` fixture. pytest loads this in every project, so it imports lazily."""

from collections.abc import Callable
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from anyruntime import Result

_DIFFERENCES_SHOWN = 20


@pytest.fixture
def replay_golden(
    tmp_path_factory: pytest.TempPathFactory,
) -> Callable[[str | Path, str | Path], "Result"]:
    """`replay_golden(export, program)` fails unless `program` repeats the exported run."""

    def check(export: str | Path, program: str | Path) -> "Result":
        __tracebackhide__ = True
        result, complaint = _replay(Path(export), program, tmp_path_factory.mktemp("anyconsole"))
        if complaint:
            pytest.fail(f"{program} no longer repeats {export}: {complaint}")
        return result

    return check


def _replay(export: Path, program: str | Path, home: Path) -> tuple["Result", str]:
    from anyruntime import UsageError, replay
    from anyruntime.client import Client

    with Client(home) as client:
        run = client.history.import_file(export).run
        trace = client.traces.of(run)
        last = trace.last()
        if last is None or run.status not in ("ok", "error"):
            raise UsageError(f"{export} is of a run that is {run.status}; export a finished one.")
        recorded = trace.as_json(last)
    result = replay(run.id, program, home=home)
    if result.error and result.status == "diverged":
        return result, result.error["message"]
    expected = _ending(recorded.get("value"), recorded.get("error"))
    return result, _told_apart(expected, _ending(result.value, result.error))


def _ending(value: Any, error: dict[str, Any] | None) -> dict[str, Any]:
    # Not the traceback, whose line numbers move with any edit.
    return {"value": value, "error": error and {"type": error["type"], "message": error["message"]}}


def _told_apart(expected: dict[str, Any], actual: dict[str, Any]) -> str:
    from anyruntime.model.differences import differences
    from anyruntime.model.values import dumps

    def shown(difference: dict[str, Any], side: str) -> str:
        return dumps(difference[side]) if side in difference else "nothing"

    lines = [
        f"  {each['path']}: expected {shown(each, 'expected')}, got {shown(each, 'actual')}"
        for each in islice(differences(expected, actual), _DIFFERENCES_SHOWN)
    ]
    return "\n".join(["it ended differently", *lines]) if lines else ""
