"""How a service says that a call failed, where its status code does not say it all."""

from collections.abc import Iterator, Sequence
from typing import Any, Literal

import msgspec

from anyruntime.catalogs.dotted import MISSING, PATH, at
from anyruntime.model.values import dumps

Scalar = str | bool | int


class FailureSpec(msgspec.Struct, forbid_unknown_fields=True, frozen=True, kw_only=True):
    """One kind of bad answer. Fields of the JSON body are named as in `errors.0.message`."""

    status: list[int | Literal["2xx", "4xx", "5xx"]] = []
    when: dict[str, Scalar | list[Scalar]] = {}
    """Fields, each with the value that it has, or a list of those that it may have."""
    has: list[str] = []
    lacks: list[str] = []
    outcome: Literal["failed", "unknown"] = "failed"
    dead_token: bool = False
    reason: str | None = None
    """The field that holds the service's code or message."""

    def covers(self, status: int) -> bool:
        return not self.status or status in self.status or f"{status // 100}xx" in self.status

    def fits(self, body: Any) -> bool:
        return (
            all(_is_among(at(body, name), wanted) for name, wanted in self.when.items())
            and all(at(body, name) not in (MISSING, None) for name in self.has)
            and all(at(body, name) is MISSING for name in self.lacks)
        )

    def reason_in(self, body: Any) -> str:
        found = at(body, self.reason) if self.reason else None
        return "" if found in (MISSING, None) else found if isinstance(found, str) else dumps(found)


# GraphQL leaves `data` out only if execution never began. With it, even null, some may have run.
GRAPHQL = (
    FailureSpec(has=["errors.0"], lacks=["data"], reason="errors.0.message"),
    FailureSpec(has=["errors.0"], outcome="unknown", reason="errors.0.message"),
)


def _is_among(value: Any, wanted: Scalar | list[Scalar]) -> bool:
    # To Python, 0 is False.
    choices = wanted if isinstance(wanted, list) else [wanted]
    return any(type(value) is type(choice) and value == choice for choice in choices)


def failure_faults(failures: Sequence[FailureSpec]) -> Iterator[str]:
    for number, failure in enumerate(failures, 1):
        for cause in _faults(failure, failures[: number - 1]):
            yield f"[[failure]] {number}: {cause}"


def _faults(failure: FailureSpec, earlier: Sequence[FailureSpec]) -> Iterator[str]:
    tested = [*failure.when, *failure.has, *failure.lacks]
    if not tested and failure.covers(200):
        yield "it would fit every success; add when, has or lacks"
    for name in (*tested, *filter(None, [failure.reason])):
        if not PATH.fullmatch(name):
            yield f'"{name}" must name one field, as "ok" and "errors.0.code" do'
    if [] in failure.when.values():
        yield "an empty list in when fits nothing; list the values"
    if any(isinstance(status, int) and not 200 <= status < 600 for status in failure.status):
        yield 'a status is from 200 to 599, or "2xx", "4xx" or "5xx"'
    for number, other in enumerate(earlier, 1):
        if _includes(other, failure):
            yield f"the first that fits wins, and {number} fits all that this does; swap them"


def _includes(wide: FailureSpec, narrow: FailureSpec) -> bool:
    def is_within(name: str) -> bool:
        values = narrow.when.get(name, MISSING)
        listed = values if isinstance(values, list) else [values]
        return all(_is_among(value, wide.when[name]) for value in listed)

    statuses = (wide.covers(s) if isinstance(s, int) else s in wide.status for s in narrow.status)
    return (
        (not wide.status or (bool(narrow.status) and all(statuses)))
        and all(map(is_within, wide.when))
        and set(wide.has) <= {*narrow.has, *narrow.when}
        and set(wide.lacks) <= set(narrow.lacks)
    )
