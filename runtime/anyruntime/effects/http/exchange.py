"""The path of an HTTP request past the gate, which `http.*` and `tool.run` share."""

from typing import Any, NamedTuple

from anyruntime.call import Call
from anyruntime.effects.http.credentials import Attachment, Credentials
from anyruntime.effects.http.outcomes import Answers
from anyruntime.effects.http.request import Request
from anyruntime.effects.http.transport import Transport
from anyruntime.model.values import Object

_MAY_HAVE_LEFT = ("URLError", "response_too_large", "outcome_unknown")


class Prepared(NamedTuple):
    """A request that has passed the gate, with its credential at hand."""

    request: Request
    attachment: Attachment


class Exchange:
    """Fetches a request's credential before its intent, and sends it after."""

    def __init__(self, credentials: Credentials, transport: Transport, answers: Answers) -> None:
        self._credentials = credentials
        self._transport = transport
        self._answers = answers

    def prepare(self, call: Call[Any], request: Request) -> None:
        call.attached = Prepared(request, self._credentials.attach(call, request))

    def recall(self, call: Call[Any], request: Request) -> None:
        was_sent = call.error is None or call.error.type in _MAY_HAVE_LEFT
        for ref in filter(None, request.account.split(", ")):
            self._credentials.recall(ref, was_sent=was_sent)

    def send(self, call: Call[Any]) -> Object:
        request, attachment = call.attached
        output = self._transport.exchange(request, attachment.headers, attachment.url)
        answer = self._answers.read(call, request, output)
        call.meta.outcome = answer.outcome if call.is_write else None
        call.meta.complaint = answer.complaint
        if answer.is_token_dead:
            attachment.rejected()
        return output


def assumed(call: Call[Any]) -> Object:
    headers = {"content-type": "application/json"}
    return {"status": 202, "headers": headers, "url": call.facts.preview.get("url"), "body": "{}"}
