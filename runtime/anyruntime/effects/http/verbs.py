"""Declares `http.get` and its siblings."""

from urllib.parse import urlsplit

import msgspec

from anyruntime.auth.stand_ins import PREFIX
from anyruntime.call import Call
from anyruntime.effects.http.exchange import Exchange, assumed
from anyruntime.effects.http.model_routes import FREE_ROUTES
from anyruntime.effects.http.outcomes import outcome
from anyruntime.effects.http.redirects import next_hop, trail
from anyruntime.effects.http.request import Payload, Request, mask
from anyruntime.effects.http.routes import classify
from anyruntime.effects.http.usage import documents_in, usage_of
from anyruntime.effects.registry import effect
from anyruntime.environment import Environment
from anyruntime.model.facts import Facts
from anyruntime.model.record import Usage
from anyruntime.model.values import Object


def _send(call: Call[Payload], exchange: Exchange) -> Object:
    output = exchange.send(call)
    is_model_call = call.facts.capability == "llm.chat" and output["status"] // 100 == 2
    if is_model_call and not urlsplit(output["url"]).path.endswith(FREE_ROUTES):
        request = call.payload.json or next(iter(documents_in(call.payload.body)), None)
        usage = usage_of(output["url"], request, output["body"])
        call.meta.usage = msgspec.convert(usage, Usage)
    return output


def _declare(method: str) -> None:
    def describe(environment: Environment, payload: Payload, declared: Facts) -> Facts:
        return classify(environment, payload.as_request(method))

    def prepare(call: Call[Payload], exchange: Exchange) -> None:
        exchange.prepare(call, call.payload.as_request(method))

    def recall(call: Call[Payload], exchange: Exchange) -> None:
        # Parsing every request again would slow a long resume for nothing.
        sent = call.payload
        named = f"{sent.url} {sent.params} {sent.headers}"
        if sent.credential or PREFIX in named or "basic " in named.lower():
            exchange.recall(call, Request(method, sent))

    effect(
        f"http.{method.lower()}",
        Payload,
        mutates=method not in ("GET", "HEAD"),
        describe=describe,
        mask=mask,
        prepare=prepare,
        recall=recall,
        leaves_process=True,
        concurrent=True,
        assumed=assumed,
        outcome=outcome,
        trail=trail,
        follow=next_hop,
    )(_send)


for _method in ("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE"):
    _declare(_method)
