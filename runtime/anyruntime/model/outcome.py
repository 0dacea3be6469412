"""Reading what became of a write from its error or its output."""

import re
from typing import Any

from anyruntime.model.record import REFUSALS, Envelope, Failure, Meta, Outcome

# A message, method, parameter, header, capability or version that the server does not take.
_NOT_ACCEPTED = (-32700, -32600, -32601, -32602, -32020, -32021, -32022)
# The TypeScript SDK checks what a tool has returned, and blames the parameters for that too.
_ABOUT_A_RESULT = re.compile(r"\b(output|structured ?content|result)", re.IGNORECASE)


def shows_nothing_ran(code: object, message: object) -> bool:
    """Whether an MCP error is a refusal. After any other, a tool may have acted and then failed."""
    return code in _NOT_ACCEPTED and not _ABOUT_A_RESULT.search(str(message))


def outcome_without_output(error: Failure | None, meta: Meta) -> Outcome | None:
    """None when the write was sent and answered, so that only the answer can tell."""
    if meta.uncertain:
        return "unknown"
    if error and error.type in REFUSALS:
        return "refused"
    if meta.outcome == "queued":
        return "queued"
    if meta.assumed or (meta.mocked and meta.mock is not None):
        return "assumed"
    return "failed" if error else None


def outcome_of_output(output: Any) -> Outcome:
    """What an HTTP response or a command's result says, whichever service it came from."""
    match output:
        case {"status": 503, "headers": {"retry-after": _}} | {"status": 307 | 308}:
            return "failed"
        case {"status": int(status)} if status >= 400:
            return "failed" if status < 500 else "unknown"
        case {"timedOut": True}:
            return "unknown"
    return "changed"


def outcome_of_result(result: Any) -> Outcome:
    """What an MCP tool's result says. One that raises may have acted first, and a task has only
    begun."""
    match result:
        case {"isError": True} | {"resultType": "input_required" | "task"} | {"task": dict()}:
            return "unknown"
    return "changed"


def derived_outcome(record: Envelope, output: Any) -> Outcome:
    """For a write that may not state its outcome: one of 0.1.0's, or of anyrt's."""
    return (
        record.meta.outcome
        or outcome_without_output(record.error, record.meta)
        or outcome_of_output(output)
    )


def is_bad_news(output: Any) -> bool:
    """An HTTP status from 400 or a command's failure: data to the program, an error to a reader."""
    match output:
        case {"status": int(status)}:
            return 400 <= status < 600
        case {"pid": int(), "exit": code} | {"exit": int(code), "stdout": _}:
            return bool(code != 0)
        case {"isError": True}:
            return True
    return False
