"""What a response says became of the request that it answers."""

from typing import Any, NamedTuple

from anyruntime.call import Call
from anyruntime.effects.http.request import Request
from anyruntime.environment import Environment
from anyruntime.model import limits
from anyruntime.model.outcome import outcome_of_output
from anyruntime.model.record import Outcome
from anyruntime.model.values import Object, parse
from anyruntime.store.blobs import Blobs

_LONGEST_COMPLAINT = 200


class Answer(NamedTuple):
    """A response, as its status and its service's catalog have it."""

    outcome: Outcome
    is_token_dead: bool
    complaint: str | None = None


class Answers:
    """Reads responses by the failures that their catalogs declare. Safe on any thread."""

    def __init__(self, environment: Environment, blobs: Blobs) -> None:
        self._environment = environment
        self._blobs = blobs

    def read(self, call: Call[Any], request: Request, output: Object) -> Answer:
        status = output["status"]
        by_status = Answer(outcome_of_output(output), is_token_dead=status == 401)
        declared = self._environment.catalogs.failures(
            request.url, is_graphql=bool(call.facts.preview.get("graphql"))
        )
        possible = [failure for failure in declared if failure.covers(status)]
        body = document_in(output, self._blobs, limits.TEXT_RESPONSE_BYTES) if possible else None
        failure = next((failure for failure in possible if failure.fits(body)), None)
        if failure is None or 300 <= status < 400:
            return by_status
        # A gateway can answer for a server that did the work, and may borrow its way of speaking.
        stays_unknown = by_status.outcome == "unknown" and status not in failure.status
        # Scrubbed first: a secret that is cut short would not be known later.
        words = " ".join(self._environment.scrubber.text(failure.reason_in(body)).split())
        return Answer(
            "unknown" if stays_unknown else failure.outcome,
            by_status.is_token_dead or failure.dead_token,
            words[:_LONGEST_COMPLAINT] + "…" * (len(words) > _LONGEST_COMPLAINT)
            or ("error" if status < 300 else None),
        )


def document_in(output: Object, blobs: Blobs, most_bytes: int) -> Any:
    """The JSON in a response, whether it was kept as text or as a Blob. None if there is none."""
    body = output["body"]
    try:
        if isinstance(body, str):
            return parse(body.removeprefix("\ufeff"))
        if body["bytes"] > most_bytes:
            return None
        return parse(blobs.path(body["__blob"]).read_text("utf-8-sig"))
    except ValueError:
        return None


def outcome(call: Call[Any]) -> Outcome:
    """`Exchange` has noted it, unless the response came from somewhere else."""
    return call.meta.outcome or outcome_of_output(call.output)
