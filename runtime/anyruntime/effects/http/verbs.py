"""Declares `http.get` and its siblings."""

from anyruntime.broker.call import Call
from anyruntime.broker.context import Context
from anyruntime.broker.registry import effect
from anyruntime.effects.http import exchange
from anyruntime.effects.http.redirects import next_hop
from anyruntime.effects.http.request import Payload, Request, mask
from anyruntime.effects.http.routes import classify
from anyruntime.effects.http.usage import documents_in, usage_of
from anyruntime.environment import Environment
from anyruntime.model.facts import Facts
from anyruntime.model.values import Object


def _send(context: Context, call: Call[Payload]) -> Object:
    output = exchange.send(context, call)
    if call.facts.capability == "llm.chat" and output["status"] // 100 == 2:
        request = call.payload.json or next(iter(documents_in(call.payload.body)), None)
        usage = usage_of(output["url"], request, output["body"])
        call.meta["usage"] = context.scrubber.value(usage)
    return output


def _declare(method: str) -> None:
    def describe(environment: Environment, payload: Payload, declared: Facts) -> Facts:
        return classify(environment, Request(method, payload))

    def prepare(context: Context, call: Call[Payload]) -> None:
        exchange.prepare(context, call, Request(method, call.payload))

    effect(
        f"http.{method.lower()}",
        Payload,
        mutates=method not in ("GET", "HEAD"),
        describe=describe,
        mask=mask,
        prepare=prepare,
        leaves_process=True,
        concurrent=True,
        assumed=exchange.assumed,
        follow=next_hop,
    )(_send)


for _method in ("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE"):
    _declare(_method)
