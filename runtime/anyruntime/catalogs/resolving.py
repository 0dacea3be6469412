"""Turns argv into a request, then judges that request just as a raw call would be."""

import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any
from urllib.parse import parse_qsl, quote, unquote, urlencode

import click
import httpx

from anyruntime.catalogs import sending
from anyruntime.catalogs.catalog import Catalog
from anyruntime.catalogs.flags import unset
from anyruntime.catalogs.leaf import Field, Invocation, Leaf, wording
from anyruntime.catalogs.matching import match_call
from anyruntime.catalogs.recipes import RecipeReader, Unread, Values, recipe_named
from anyruntime.catalogs.routes import METHODS, climbs
from anyruntime.catalogs.schema import CredentialSpec
from anyruntime.catalogs.tree import parse_argv
from anyruntime.catalogs.wire import WireRequest
from anyruntime.model.facts import Flag


def resolve_argv(
    catalogs: Collection[Catalog],
    catalog: Catalog,
    tree: click.Command,
    argv: list[str],
    account: str | None,
    read: RecipeReader,
) -> Invocation:
    parse = parse_argv(tree, argv)
    leaf = catalog.leaves.get(parse.words)
    facts = Invocation(
        action=catalog.spec.action(parse.words),
        runnable=leaf is not None,
        parsed=parse.parsed,
        help=parse.help,
        usage=parse.usage,
    )
    if leaf is None:
        return facts
    facts = replace(
        facts, side_effect=leaf.side_effect, summary=leaf.spec.summary, target=leaf.target
    )
    if parse.usage is not None:
        flags = _flags_beside_help(catalogs, catalog, leaf, parse.values) if parse.parsed else {}
        return replace(facts, flags=flags)
    try:
        judge = _generic if leaf.spec.kind == "api" else _specific
        facts = judge(catalogs, catalog, leaf, parse.values)
        if leaf.spec.recipe:
            facts = _by_recipe(catalogs, catalog, leaf, parse.values, facts, read)
    except (ValueError, httpx.InvalidURL) as error:
        usage = parse_argv(tree, [*parse.words, "--help"]).usage
        return replace(facts, parsed=False, usage=f"Error: {error}\n\n{usage}")
    return replace(facts, request=_with_credential(facts.request or {}, catalog, leaf, account))


def _flags_beside_help(
    catalogs: Collection[Catalog], catalog: Catalog, leaf: Leaf, values: Values
) -> dict[str, Flag]:
    """As without --help. Where argv is too little to make a request of, as it gave them."""
    fields = leaf.fields
    needed = ["path"] if leaf.spec.kind == "api" else leaf.routes[0].names
    if all(name in values or fields[name].default is not None for name in needed):
        judge = _generic if leaf.spec.kind == "api" else _specific
        with suppress(ValueError, httpx.InvalidURL):
            return judge(catalogs, catalog, leaf, values).flags
    return {name: _as_given(field, values) for name, field in fields.items()}


def _as_given(field: Field, values: Values) -> Flag:
    def cased(value: Any) -> Any:
        return value.lower() if field.lower and isinstance(value, str) else value

    if field.name not in values:
        return unset(field)
    value = values[field.name]
    return Flag(list(map(cased, value)) if field.repeat else cased(value))


def _by_recipe(
    catalogs: Collection[Catalog],
    catalog: Catalog,
    leaf: Leaf,
    values: Values,
    outline: Invocation,
    read: RecipeReader,
) -> Invocation:
    """`outline` is the call as argv alone has it."""
    recipe = recipe_named(leaf.spec.recipe or "")
    try:
        result = recipe.steps(values, read)
        if not recipe.writes:
            return replace(outline, answer=result.values)
        return _specific(catalogs, catalog, leaf, values | result.values, result.headers)
    except Unread as unread:
        return replace(outline, unread=unread.argv)
    except ValueError as error:
        return replace(outline, problem=str(error))


def _with_credential(
    request: dict[str, Any], catalog: Catalog, leaf: Leaf, account: str | None
) -> dict[str, Any]:
    ref = catalog.account_ref if account else catalog.credential_ref
    if ref is None or leaf.spec.credential is False:
        return request
    named = catalog.spec.credential or CredentialSpec(ref=ref, prefix="Bearer ")
    if isinstance(leaf.spec.credential, CredentialSpec):
        named, ref = leaf.spec.credential, leaf.spec.credential.ref
    credential = {
        "ref": f"{ref}.{account}" if account else ref,
        "header": named.header,
        "prefix": named.prefix,
    }
    if named.query:
        url = f"{request['url']}{'&' if '?' in request['url'] else '?'}{quote(named.query, '')}"
        return {**request, "url": url + "={credential}", "credential": {**credential, "in": "url"}}
    if named.cookie:
        cookies = [request.get("headers", {}).get("Cookie"), f"{named.cookie}={named.prefix}"]
        credential |= {"header": "Cookie", "prefix": "; ".join(filter(None, cookies))}
    return {**request, "credential": credential}


def _specific(
    catalogs: Collection[Catalog],
    catalog: Catalog,
    leaf: Leaf,
    values: Values,
    more_headers: Mapping[str, str] = {},
) -> Invocation:
    path = sending.path_of(leaf, values)
    query = sending.encoded_pairs(leaf, "query", values)
    content, media_type = sending.content_of(leaf, values)
    headers = {"Content-Type": media_type} if content and media_type else {}
    headers |= {**sending.headers_of(leaf, values), **more_headers}
    request, call = _request(catalog, leaf.routes[0].method, path, query, content, headers)
    found = match_call(catalogs, call, prefer=leaf)
    if found is None or found.action != leaf.action:
        raise ValueError(f"with these values, {path} is not this command's route")
    if leaf.spec.recipe:
        inputs = (field for field in leaf.fields.values() if field.place == "input")
        flags = found.flags | {field.name: _as_given(field, values) for field in inputs}
        found = replace(found, flags=flags, wording=wording(leaf.spec, leaf.routes[0].names, flags))
    return replace(found, request=request)


def _generic(
    catalogs: Collection[Catalog], catalog: Catalog, leaf: Leaf, values: Values
) -> Invocation:
    method = values.get("method", "GET").upper()
    if method not in METHODS:
        raise ValueError(f"--method must be one of {', '.join(METHODS)}")
    path, _, inline_query = values["path"].partition("?")
    if climbs(path) or re.search(r"//|[#\\]", path):
        raise ValueError(f"PATH is a plain path below {catalog.base_url}, with no .., // or #")
    path = quote("/" + path.removeprefix("/"), safe="/%:@,=+$&!*'()")
    query = parse_qsl(inline_query, keep_blank_values=True)
    for pair in values.get("param", []):
        key, equals, value = pair.partition("=")
        if not equals:
            raise ValueError("--param takes KEY=VALUE")
        query.append((key, value))
    content = {} if values.get("body") is None else {"json": values["body"]}
    request, call = _request(catalog, method, path, urlencode(query), content, {})
    flags = {name: unset(field) for name, field in leaf.fields.items()}
    flags["method"] = Flag(method, set="method" in values)
    flags["path"] = Flag(unquote(path))
    if query:
        flags["param"] = Flag([f"{key}={value}" for key, value in query])
    if "json" in request:
        flags["body"] = Flag(request["json"])
    found = match_call(catalogs, call)
    same = (replace(found, also=()), *found.also) if found else ()
    return Invocation(
        action=leaf.action,
        parsed=len(call.methods) == 1,
        flags=flags,
        summary=leaf.spec.summary,
        wording=wording(leaf.spec, (), flags),
        method=method,
        request=request,
        target=leaf.target,
        also=tuple(other for other in same if other.action),
    )


def _request(
    catalog: Catalog, method: str, path: str, query: str, content: Values, own: dict[str, str]
) -> tuple[dict[str, Any], WireRequest]:
    # The query goes in the URL because `params` cannot repeat a key.
    url = catalog.base_url + path + ("?" + query if query else "")
    request: dict[str, Any] = {"url": url, **content}
    # Of two that differ only in case, the later wins.
    named = {name.lower(): (name, value) for name, value in own.items()}
    headers = {k: v for k, v in catalog.spec.headers.items() if k.lower() not in named}
    headers |= dict(named.values())
    if content and "content-type" not in map(str.lower, headers):
        headers["Content-Type"] = "application/json; charset=utf-8"
    if headers:
        request["headers"] = headers
    lowered = {name.lower(): value for name, value in headers.items()}
    body = sending.bytes_of(content, lowered.get("content-type", ""))
    return request, WireRequest(method, httpx.URL(url), lowered, body)
