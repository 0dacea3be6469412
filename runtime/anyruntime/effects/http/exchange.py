"""The path of an HTTP request past the gate, which `http.*` and `tool.run` share."""

from typing import Any, NamedTuple

from anyruntime.broker.call import Call
from anyruntime.broker.context import Context
from anyruntime.effects.credentials import Attachment, attach
from anyruntime.effects.http.request import Request
from anyruntime.effects.http.transport import Transport
from anyruntime.model.values import Object


class Prepared(NamedTuple):
    request: Request
    attachment: Attachment | None


def prepare(context: Context, call: Call[Any], request: Request) -> None:
    credential = request.payload.credential
    attachment = attach(context, call, credential, request.url) if credential else None
    call.attached = Prepared(request, attachment)


def send(context: Context, call: Call[Any]) -> Object:
    request, attachment = call.attached
    output = context.service(Transport).exchange(request, attachment.headers if attachment else {})
    if attachment and output["status"] == 401:
        attachment.on_rejected()
    return output


def assumed(call: Call[Any]) -> Object:
    headers = {"content-type": "application/json"}
    return {"status": 202, "headers": headers, "url": call.facts.preview.get("url"), "body": "{}"}
