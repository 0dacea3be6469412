"""The path of an HTTP request past the gate, which `http.*` and `tool.run` share."""

from typing import Any, NamedTuple

from anyruntime.call import Call
from anyruntime.effects.credentials import Attachment, Credentials
from anyruntime.effects.http.request import Request
from anyruntime.effects.http.transport import Transport
from anyruntime.model.values import Object


class Prepared(NamedTuple):
    """A request that has passed the gate, with its credential at hand."""

    request: Request
    attachment: Attachment | None


class Exchange:
    """Fetches a request's credential before its intent, and sends it after."""

    def __init__(self, credentials: Credentials, transport: Transport) -> None:
        self._credentials = credentials
        self._transport = transport

    def prepare(self, call: Call[Any], request: Request) -> None:
        credential = request.payload.credential
        attachment = self._credentials.attach(call, credential, request.url) if credential else None
        call.attached = Prepared(request, attachment)

    def send(self, call: Call[Any]) -> Object:
        request, attachment = call.attached
        output = self._transport.exchange(request, attachment.headers if attachment else {})
        if attachment and output["status"] == 401:
            attachment.on_rejected()
        return output


def assumed(call: Call[Any]) -> Object:
    headers = {"content-type": "application/json"}
    return {"status": 202, "headers": headers, "url": call.facts.preview.get("url"), "body": "{}"}
