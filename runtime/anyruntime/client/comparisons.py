"""How two runs differ, record by record."""

from anyruntime.analysis import alignment
from anyruntime.analysis.alignment import AlignedPair
from anyruntime.client.traces import Trace
from anyruntime.model.values import Object

__all__ = ["AlignedPair", "align", "differences"]


def align(a: Trace, b: Trace) -> list[AlignedPair]:
    """Every record of both runs, in order. `added` is only in `b`, `dropped` only in `a`."""
    return alignment.align(a._records, b._records)


def differences(a: Trace, b: Trace, step: AlignedPair) -> list[Object]:
    """`{path, expected, actual}` for each field of a changed step; `expected` is from `a`."""
    return alignment.step_differences(a._records, b._records, step)
