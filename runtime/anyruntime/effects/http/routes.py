"""The route table: a request's class, capability and action, from the URL that is really sent."""

import posixpath
import re
from urllib.parse import unquote

from msgspec.structs import replace

from anyruntime.auth.misplaced import is_like_a_key
from anyruntime.catalogs import Invocation
from anyruntime.catalogs.catalog import Catalog
from anyruntime.catalogs.endpoints import advice_on, looks_like_graphql
from anyruntime.catalogs.inverses import caveat
from anyruntime.catalogs.leaf import Leaf
from anyruntime.catalogs.wire import OVERRIDE_HEADERS, WireRequest
from anyruntime.effects.http.agent_secrets import refuse_agent_secrets
from anyruntime.effects.http.model_routes import is_model_route
from anyruntime.effects.http.request import Request
from anyruntime.environment import Environment
from anyruntime.hosts import DEFAULT_PORTS, origin_of
from anyruntime.model.errors import EffectError
from anyruntime.model.facts import Address, Facts, Flag
from anyruntime.model.undo import NO_WAY_BACK
from anyruntime.model.values import Object
from anyruntime.store.blobs import Blobs

_ANY_SERVER_QUERIES = ("/query", "/search", "/aggregate")
# A server may read these otherwise than we do, so such a path earns no exception.
_AMBIGUOUS_PATH = re.compile(r"[;\\]|%(?:2f|5c|2e|3b|3f|23|25|00)", re.IGNORECASE)
# The word, or an escaped letter. It spares most bodies from being parsed.
_MAY_NAME_A_METHOD = re.compile(rb"method|(?:%|\\u00)[4-7]", re.IGNORECASE)


def classify(environment: Environment, request: Request) -> Facts:
    blobs = Blobs(environment.places.blobs)
    body = request.content(blobs)
    refuse_agent_secrets(request.url, body)
    invocation = environment.catalogs.match(
        request.method, request.url, request.header_values, body or None, body is not None
    )
    facts = _by_route(environment, request, body)
    if facts.capability != "llm.chat" and (texts := request.blob_texts(blobs)):
        facts = replace(facts, preview={**facts.preview, "blobs": texts})
    if invocation is None:
        return _noting_graphql(facts, request, body) if facts.mutates else facts
    if invocation.action is None:
        others = tuple(facts_of(other) for other in invocation.also)
        is_parsed = facts.parsed and invocation.parsed
        return replace(facts, mutates=True, parsed=is_parsed, also=facts.also + others)
    if invocation.parsed and (found := environment.catalogs.command_of(invocation.action)):
        can_undo = _account_is_known(request, *found)
        undo = caveat(found[1], invocation.flags) if can_undo else NO_WAY_BACK
        facts = replace(facts, preview={**facts.preview, "undo": undo})
    if invocation.side_effect and (ref := request.sole_stand_in):
        facts = replace(facts, preview={**facts.preview, "stand_in": ref})
    return with_invocation(facts, invocation)


def _account_is_known(request: Request, catalog: Catalog, leaf: Leaf) -> bool:
    """An inverse is sent as the account that made the write, or not at all."""
    if request.payload.credential:
        return True
    if catalog.credential_ref and leaf.spec.credential is not False:
        return bool(request.sole_stand_in)
    return not (request.secret_headers or request.stand_ins or request.url.userinfo)


def _noting_graphql(facts: Facts, request: Request, body: bytes | None) -> Facts:
    call = WireRequest(request.method, request.url, request.header_values, body)
    if not looks_like_graphql(call):
        return facts
    hint = {"hint": advice} if (advice := advice_on(call)) else {}
    return replace(facts, preview={**facts.preview, "graphql": True, **hint})


def with_invocation(facts: Facts, invocation: Invocation) -> Facts:
    """A catalog's word on a request overrides what its verb suggests."""
    named = facts_of(invocation)
    capability = facts.capability
    if capability.startswith("data."):
        capability = "data.write" if named.mutates else "data.read"
    elif named.mutates:
        capability = "net.http"
    preview = {**facts.preview, **named.preview}
    return replace(
        named, capability=capability, binding=facts.binding, preview=preview, address=facts.address
    )


def facts_of(invocation: Invocation) -> Facts:
    return Facts(
        invocation.action or "",
        invocation.side_effect,
        "net.http",
        flags=invocation.flags,
        parsed=invocation.parsed,
        target=invocation.target,
        also=tuple(facts_of(other) for other in invocation.also),
        for_rules_on=invocation.for_rules_on,
        preview={"summary": invocation.summary, "wording": invocation.wording},
    )


def _by_route(environment: Environment, request: Request, body: bytes | None) -> Facts:
    method, url = request.method, request.url
    raw_path = url.raw_path.decode().partition("?")[0]
    decoded = unquote(raw_path)
    path = "/" + posixpath.normpath(decoded).lstrip("/")
    path += "/" if decoded.endswith("/") and path != "/" else ""
    overrides = _overrides(request)
    is_plain_post = method == "POST" and not overrides and not _AMBIGUOUS_PATH.search(raw_path)
    reads = method in ("GET", "HEAD") and not overrides
    any_server = environment.config.any.base_url
    if is_plain_post and is_model_route(environment.config, url):
        reads, capability = True, "llm.chat"
    elif any_server and origin_of(any_server) == origin_of(str(url)):
        reads = reads or (is_plain_post and raw_path.endswith(_ANY_SERVER_QUERIES))
        capability = "data.read" if reads else "data.write"
    else:
        capability = "net.http"
    host = re.sub(r"\.(?=:|$)", "", url.netloc.decode())
    flags = {"method": Flag(method), "host": Flag(host), "path": Flag(path)}
    methods = _methods(request, None if capability == "llm.chat" else body)
    port = url.port or DEFAULT_PORTS[url.scheme]
    binding: Object = {}
    if credential := request.payload.credential:
        _check_ref(environment, credential.ref)
    if request.account:
        binding["account"] = request.account
    return Facts(
        f"http.{method.lower()}",
        not reads,
        capability,
        flags=flags,
        parsed=not overrides and ".." not in re.split(r"[/\\;]", decoded),
        target=("host", "path"),
        also=tuple(
            Facts(f"http.{other.lower()}", True, capability, {**flags, "method": Flag(other)})
            for other in methods[1:]
        ),
        binding=binding,
        preview={"method": method, "url": str(request.url_without_user)},
        address=Address(methods, url.raw_host.decode(), port, raw_path),
    )


def _methods(request: Request, body: bytes | None) -> tuple[str, ...]:
    """Every method that some server would take it for, which denies and asks go by."""
    content = body if body and _MAY_NAME_A_METHOD.search(body) else None
    asked = WireRequest(request.method, request.url, request.header_values, content).methods
    return tuple(method for method in asked if re.fullmatch("[A-Z-]{1,20}", method))


def _check_ref(environment: Environment, ref: str) -> None:
    """Before the gate, since a hold would store the ref. The message must not quote it either."""
    if is_like_a_key(ref) and ref not in environment.config.credentials:
        from anyruntime.auth.keys import has_secret

        if not has_secret(environment.places, environment.config, ref):
            raise EffectError(
                "ValueError",
                "a credential's ref is a name such as local.key.billing, never the key itself; "
                "save the key with `anyconsole secret set`",
            )


def _overrides(request: Request) -> list[str]:
    """Other methods that the request asks its server to pretend it came with."""
    headers = request.header_values
    named = [headers[name] for name in OVERRIDE_HEADERS if name in headers]
    named += request.url.params.get_list("_method") if request.url.query else []
    return sorted({name.strip().upper() for name in named} - {request.method})
