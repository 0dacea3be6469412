"""Turns argv into a request, then judges that request just as a raw call would be."""

import json
import re
from collections.abc import Collection
from dataclasses import replace
from typing import Any
from urllib.parse import parse_qsl, quote, unquote, urlencode

import click
import httpx

from anyruntime.catalogs.call import Call
from anyruntime.catalogs.catalog import Catalog
from anyruntime.catalogs.flags import unset
from anyruntime.catalogs.invocation import Invocation
from anyruntime.catalogs.leaf import Field, Key, Leaf
from anyruntime.catalogs.matching import match_call
from anyruntime.catalogs.routes import METHODS, climbs
from anyruntime.catalogs.tree import parse_argv
from anyruntime.catalogs.wording import wording
from anyruntime.model.facts import Flag

Values = dict[str, Any]


def resolve_argv(
    catalogs: Collection[Catalog],
    catalog: Catalog,
    tree: click.Command,
    argv: list[str],
    account: str | None,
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
        return facts
    try:
        judge = _generic if leaf.spec.kind == "api" else _specific
        facts = judge(catalogs, catalog, leaf, parse.values)
    except (ValueError, httpx.InvalidURL) as error:
        usage = parse_argv(tree, [*parse.words, "--help"]).usage
        return replace(facts, parsed=False, usage=f"Error: {error}\n\n{usage}")
    return replace(facts, request={**(facts.request or {}), **_credential(catalog, account)})


def _credential(catalog: Catalog, account: str | None) -> dict[str, Any]:
    ref = catalog.account_ref if account else catalog.credential_ref
    if ref is None:
        return {}
    named = catalog.spec.credential
    return {
        "credential": {
            "ref": f"{ref}.{account}" if account else ref,
            "header": named.header if named else "Authorization",
            "prefix": named.prefix if named else "Bearer ",
        }
    }


def _specific(
    catalogs: Collection[Catalog], catalog: Catalog, leaf: Leaf, values: Values
) -> Invocation:
    route = leaf.routes[0]
    fields = leaf.fields.values()
    path = route.fill(
        {f.name: _text(f, values.get(f.name, f.default)) for f in fields if f.place == "path"}
    )
    query = [
        (str(field.key[0]), _text(field, value))
        for field in fields
        if field.place == "query" and field.name in values
        for value in (values[field.name] if field.repeat else [values[field.name]])
    ]
    body: Values = {}
    for field in fields:
        if field.place == "body" and field.name in values:
            _put(body, field.key, values[field.name])
    letter = {f.name: values[f.name] for f in fields if f.place == "mail" and f.name in values}
    if leaf.mail_key and letter:
        from anyruntime.catalogs.compose import compose_mail

        _put(body, leaf.mail_key, compose_mail(letter))
    expects_body = route.method in ("POST", "PUT", "PATCH") and any(
        field.place == "body" for field in fields
    )
    request, call = _request(
        catalog, route.method, path, query, body or ({} if expects_body else None)
    )
    found = match_call(catalogs, call, prefer=leaf)
    if found is None or found.action != leaf.action:
        raise ValueError(f"with these values, {path} is not this command's route")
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
    request, call = _request(catalog, method, path, query, values.get("body"))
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
    catalog: Catalog, method: str, path: str, query: list[tuple[str, str]], body: Any
) -> tuple[dict[str, Any], Call]:
    # The query goes in the URL because `params` cannot repeat a key.
    url = catalog.base_url + path + ("?" + urlencode(query) if query else "")
    request: dict[str, Any] = {"url": url}
    headers = dict(catalog.spec.headers)
    content = None
    if body is not None:
        request["json"] = body
        content = json.dumps(body).encode()
        if "content-type" not in map(str.lower, headers):
            headers["Content-Type"] = "application/json; charset=utf-8"
    if headers:
        request["headers"] = headers
    lowered = {name.lower(): value for name, value in headers.items()}
    return request, Call(method, httpx.URL(url), lowered, content)


def _text(field: Field, value: Any) -> str:
    return value if field.type == "string" else json.dumps(value)


def _put(node: Values, key: Key, value: Any) -> None:
    name, rest = str(key[0]), key[1:]
    if rest in ((), (None,)):
        node[name] = value
    elif rest[0] is None:
        node[name] = [{} for _ in value]
        for item, element in zip(node[name], value, strict=True):
            _put(item, rest[1:], element)
    else:
        _put(node.setdefault(name, {}), rest, value)
