"""What a response says became of the write that it answers."""

from typing import Any

from anyruntime.call import Call
from anyruntime.model.outcome import outcome_of_output
from anyruntime.model.record import Outcome


def outcome(call: Call[Any]) -> Outcome:
    return outcome_of_output(call.output)
