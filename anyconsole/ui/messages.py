"""All that a screen, or a part of one, may ask of the app.

The app acts on a message as it is posted. In Textual's queue it would wait behind any keys that
were typed ahead, and those would then reach the wrong screen.
"""

from collections.abc import Callable, Collection, Mapping
from typing import Any, NamedTuple

from textual.screen import ModalScreen

from anyruntime.client.starts import Start
from anyruntime.model.plans import Plan
from anyruntime.model.record import Record
from anyruntime.model.runs import RunSummary


class OpenRun(NamedTuple):
    """Show a run, with the cursor on one of its records."""

    run: RunSummary
    record: Record | None = None
    sought: str = ""
    """Opens the record's details too, at this text."""


class CompareRuns(NamedTuple):
    """Show two runs side by side."""

    a: RunSummary
    b: RunSummary


class ReviewPlan(NamedTuple):
    """Show a dry run's writes, to be applied with these options of `apply`."""

    plan: Plan
    left_out: Collection[int]
    settings: Mapping[str, Any]


class OpenDialog(NamedTuple):
    """Show a dialog over the screen."""

    dialog: ModalScreen[None]
    when_closed: Callable[[None], None] | None = None


class GoBack(NamedTuple):
    """Close the screen, unless it is the list of runs."""


class StartRun(NamedTuple):
    """Run a program in this process, and show it."""

    start: Start


class RunAnswered(NamedTuple):
    """A run has been given a decision or mail. Resume it, unless it is live and will notice."""

    run_id: str


class Reload(NamedTuple):
    """Show the store as it is now."""


class ShowNotice(NamedTuple):
    """Tell the person something. The one message that any thread may post."""

    text: str
    is_error: bool = False


class Copy(NamedTuple):
    text: str


Message = (
    OpenRun
    | ReviewPlan
    | CompareRuns
    | OpenDialog
    | GoBack
    | StartRun
    | RunAnswered
    | Reload
    | ShowNotice
    | Copy
)
