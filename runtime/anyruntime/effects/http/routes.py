"""The route table: a request's class, capability and action, from the URL that is really sent."""

import json
import posixpath
import re
from typing import Any, Literal
from urllib.parse import unquote

import httpx
from msgspec.structs import replace

from anyruntime.auth.misplaced import is_like_a_key
from anyruntime.auth.refs import is_among
from anyruntime.catalogs import Invocation
from anyruntime.catalogs.catalog import Catalog
from anyruntime.catalogs.endpoints import advice_on, looks_like_graphql
from anyruntime.catalogs.inverses import caveat
from anyruntime.catalogs.leaf import Leaf
from anyruntime.catalogs.wire import OVERRIDE_HEADERS, WireRequest
from anyruntime.effects.http import protocols
from anyruntime.effects.http.model_routes import (
    ModelRequest,
    is_billed,
    is_model_server,
    without_arn,
)
from anyruntime.effects.http.placing import stand_ins_in_body
from anyruntime.effects.http.request import OutgoingRequest
from anyruntime.environment import Environment
from anyruntime.hosts import DEFAULT_PORTS, is_link_local, origin_of
from anyruntime.model.errors import EffectError
from anyruntime.model.facts import MODEL_CALL, Address, Binding, Facts, Flag, HttpRequest
from anyruntime.model.undo import NO_WAY_BACK
from anyruntime.store.blobs import BlobStore
from anyruntime.store.database import Store

READ_METHODS = ("GET", "HEAD", "OPTIONS", "PROPFIND")

_ENCODED: dict[str, Literal["file"]] = {"github.contents_put": "file"}
_ON_ORIGINS = (
    'If this is a model server, add "{}" to [llm] origins in config.toml. '
    "Its calls then pass as reads, and count towards --max-cost."
)
_ANY_SERVER_QUERIES = ("/query", "/search", "/aggregate")
# A server may read these otherwise than we do, so such a path earns no exception.
_AMBIGUOUS_PATH = re.compile(r"[;\\]|%(?:2f|5c|2e|3b|3f|23|25|00)", re.IGNORECASE)
# The word, or an escaped letter. It spares most bodies from being parsed.
_MAY_NAME_A_METHOD = re.compile(rb"method|(?:%|\\u00)[4-7]", re.IGNORECASE)

_DATASET = re.compile(r"(.*_)?agent_secrets", re.DOTALL)
# The word, or an escape for one of its characters. It spares most bodies from being parsed.
_MAY_NAME_IT = re.compile(rb"agent_secrets|\\u00[5-7]")


def classify(environment: Environment, request: OutgoingRequest) -> Facts:
    blobs = BlobStore(environment.places.blobs)
    body = request.content(blobs)
    _refuse_agent_secrets(request.url, body)
    in_body = stand_ins_in_body(body)
    request.in_body = {each: _goes_in_body(environment, each.ref, request) for each in in_body}
    invocation = environment.catalogs.match(
        request.method, request.url, request.header_values, body or None, body is not None
    )
    facts = _by_route(environment, request, body)
    if not facts.is_model_call and (texts := request.blob_texts(blobs)):
        facts = about_request(facts, texts=tuple(texts.values()))
    # Even with no catalog, since one may come later, and its inverse must go as the same account.
    is_write = facts.mutates or (invocation and invocation.side_effect)
    if is_write and (ref := request.sole_stand_in):
        facts = about_request(facts, stand_in=ref)
    if invocation is None:
        if facts.is_model_call:
            return facts
        if facts.mutates and facts.parsed and not facts.also and _is_plain_post(request):
            if protocols.is_read(environment.config, request, blobs):
                return replace(facts, mutates=False)
            if write := protocols.write_in(request, blobs):
                return write.described(facts)
        return _noting_graphql(facts, request, body) if facts.mutates else facts
    if invocation.action is None:
        others = tuple(facts_of(other) for other in invocation.also)
        is_parsed = facts.parsed and invocation.parsed
        return replace(facts, mutates=True, parsed=is_parsed, also=facts.also + others)
    if invocation.parsed and (found := environment.catalogs.command_of(invocation.action)):
        can_undo = _account_is_known(request, *found)
        undo = caveat(found[1], invocation.flags)
        facts = replace(facts, undo=undo if can_undo and undo != NO_WAY_BACK else None)
    return with_invocation(facts, invocation)


def _goes_in_body(environment: Environment, ref: str, request: OutgoingRequest) -> bool:
    """Elsewhere than at the key's own hosts, as in a prompt, its stand-in is harmless text."""
    if not ((binding := environment.config.credentials.get(ref)) and binding.in_body):
        return False
    from anyruntime.auth.keys import hosts_of

    with Store(environment.places) as store:
        hosts, url = hosts_of(store, environment.config, ref), request.url
    return is_among(hosts, url.scheme, url.raw_host.decode(), url.port)


def about_request(facts: Facts, **known: Any) -> Facts:
    """`facts`, with more that is known of their HttpRequest."""
    assert facts.request is not None
    return replace(facts, subject=replace(facts.request, **known))


def encoding_of(action: str) -> Literal["mail", "file"] | None:
    return "mail" if action.startswith("gmail.") else _ENCODED.get(action)


def _account_is_known(request: OutgoingRequest, catalog: Catalog, leaf: Leaf) -> bool:
    """An inverse is sent as the account that made the write, or not at all."""
    if request.payload.credential:
        return True
    if catalog.credential_ref and leaf.spec.credential is not False:
        return bool(request.sole_stand_in)
    return not (request.secret_headers or request.stand_ins or request.url.userinfo)


def _noting_graphql(facts: Facts, request: OutgoingRequest, body: bytes | None) -> Facts:
    call = WireRequest(request.method, request.url, request.header_values, body)
    if not looks_like_graphql(call):
        return facts
    return replace(about_request(facts, is_graphql=True), hint=advice_on(call) or "")


def with_invocation(facts: Facts, invocation: Invocation) -> Facts:
    """A catalog's word on a request overrides what its verb suggests, but not its hosted tools."""
    named = facts_of(invocation)
    if facts.is_model_call and facts.mutates:
        named = replace(named, mutates=True)
    capability = facts.capability
    if capability.startswith("data."):
        capability = "data.write" if named.mutates else "data.read"
    elif named.mutates:
        capability = "net.http"
    return replace(
        named,
        capability=capability,
        sensitive=facts.sensitive,
        warnings=facts.warnings,
        address=facts.address,
        binding=facts.binding,
        subject=about_request(facts, encodes=encoding_of(named.action)).subject,
        hint=facts.hint,
        undo=facts.undo,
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
        summary=invocation.summary or "",
        wording=invocation.wording or "",
    )


def _by_route(environment: Environment, request: OutgoingRequest, body: bytes | None) -> Facts:
    method, url = request.method, request.url
    raw_path = url.raw_path.decode().partition("?")[0]
    decoded = unquote(raw_path)
    path = "/" + posixpath.normpath(decoded).lstrip("/")
    path += "/" if decoded.endswith("/") and path != "/" else ""
    overrides = _overrides(request)
    is_plain_post = _is_plain_post(request)
    reads = method in READ_METHODS and not overrides
    any_server = environment.config.any.base_url
    model_request = ModelRequest.of(request, body) if is_plain_post else None
    warnings, hint = list[str](), ""
    if model_request and is_model_server(environment.config, url):
        is_guarded = environment.options.guard or environment.config.gate.guard
        reach = model_request.acts_through(is_guarded=is_guarded)
        reads, capability = not reach, MODEL_CALL
        if reach:
            warnings.append(f"The model's provider can act unasked through {'; '.join(reach)}.")
    elif any_server and origin_of(any_server) == origin_of(str(url)):
        reads = reads or (is_plain_post and raw_path.endswith(_ANY_SERVER_QUERIES))
        capability = "data.read" if reads else "data.write"
    else:
        capability = "net.http"
        hint = _ON_ORIGINS.format(origin_of(str(url))) if model_request else ""
    if is_sensitive := is_link_local(url.host):
        warnings.append("A cloud machine hands out its credentials at such an address.")
    host = re.sub(r"\.(?=:|$)", "", url.netloc.decode())
    flags = {"method": Flag(method), "host": Flag(host), "path": Flag(path)}
    methods = _methods(request, None if capability == MODEL_CALL else body)
    port = url.port or DEFAULT_PORTS[url.scheme]
    if credential := request.payload.credential:
        _check_ref(environment, credential.ref)
    billed = method == "POST" and is_billed(environment.config, url, capability == MODEL_CALL)
    return Facts(
        f"http.{method.lower()}",
        not reads,
        capability,
        flags=flags,
        parsed=not overrides and ".." not in re.split(r"[/\\;]", decoded),
        sensitive=is_sensitive,
        target=("host", "path"),
        also=tuple(
            Facts(f"http.{other.lower()}", True, capability, {**flags, "method": Flag(other)})
            for other in methods[1:]
        ),
        binding=Binding(account=request.account),
        subject=HttpRequest(method, str(request.url_without_user), is_billed=billed),
        address=Address(methods, url.raw_host.decode(), port, raw_path),
        warnings=tuple(warnings),
        hint=hint,
    )


def _is_plain_post(request: OutgoingRequest) -> bool:
    raw_path = without_arn(request.url.raw_path.decode().partition("?")[0])
    return request.method == "POST" and not (
        _overrides(request) or _AMBIGUOUS_PATH.search(raw_path)
    )


def _methods(request: OutgoingRequest, body: bytes | None) -> tuple[str, ...]:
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


def _overrides(request: OutgoingRequest) -> list[str]:
    """Other methods that the request asks its server to pretend it came with."""
    headers = request.header_values
    named = [headers[name] for name in OVERRIDE_HEADERS if name in headers]
    named += request.url.params.get_list("_method") if request.url.query else []
    return sorted({name.strip().upper() for name in named} - {request.method})


def _refuse_agent_secrets(url: httpx.URL, body: bytes | None) -> None:
    """Refuse to name the dataset in which an any server keeps an agent's keys. That holds at every
    host, since the same server may answer to another name."""
    pairs = url.params.multi_items() if url.query else []
    if body and _MAY_NAME_IT.search(body):
        pairs += _members(body.decode("utf-8-sig", errors="replace").lstrip())
    for key, value in pairs:
        if key.casefold() == "dataset" and isinstance(value, str) and _DATASET.fullmatch(value):
            raise EffectError("forbidden", "a program may not use the dataset agent_secrets")


def _members(text: str) -> list[tuple[str, str]]:
    """As a forgiving server reads it: with any key twice, and whatever follows the object."""
    if not text.startswith("{"):
        return []
    decoder = json.JSONDecoder(object_pairs_hook=list, parse_int=len, strict=False)
    try:
        return list(decoder.raw_decode(text)[0])
    except ValueError:
        return []
    except RecursionError:
        message = "the body nests too deeply to show that it does not name agent_secrets"
        raise EffectError("forbidden", message) from None
