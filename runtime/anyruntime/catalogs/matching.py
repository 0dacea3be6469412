"""Finds every command that a request could amount to."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

from anyruntime.catalogs.catalog import Catalog
from anyruntime.catalogs.endpoints import runs_a_query
from anyruntime.catalogs.flags import FlagReader, body_of, unset
from anyruntime.catalogs.leaf import Invocation, Leaf, overlapping, wording
from anyruntime.catalogs.routes import Base, Segments, climbs, folded, readings
from anyruntime.catalogs.schema import GRAPHQL, FailureSpec
from anyruntime.catalogs.wire import WireRequest, has_key

_READ_METHODS = ("GET", "HEAD")


class RouteMatch(NamedTuple):
    """A command whose route a request fits, with the values in its path."""

    catalog: Catalog
    leaf: Leaf
    values: dict[str, str]
    exact: bool
    """The request is spelled as the leaf's own route is."""


def match_call(
    catalogs: Iterable[Catalog], call: WireRequest, prefer: Leaf | None = None
) -> Invocation | None:
    serving = [catalog for catalog in catalogs if any(_bases_serving(catalog, call))]
    covering, hits = [], []
    paths = readings(call.path) if serving else []
    for catalog in serving:
        if _is_batch(catalog, paths):
            return _batch(catalog, call)
        for base in _bases_serving(catalog, call):
            for segments in paths:
                if (rest := base.below(segments)) is None:
                    continue
                covering.append(catalog)
                plain = segments == paths[0] == (*base.segments, *rest) and _is_plain(call, base)
                hits += _hits(catalog, call, base, rest, plain)
    if not covering:
        return None
    writes_unless_listed = any(method not in _READ_METHODS for method in call.methods) or not all(
        catalog.spec.unlisted_get_reads for catalog in covering
    )
    # A recipe borrows another command's route, and only its own command line can be it.
    recipe = prefer if prefer and prefer.spec.recipe else None
    hits = [hit for hit in hits if (hit.leaf is recipe if recipe else not hit.leaf.spec.recipe)]
    if hits:
        return _combine(hits, call, prefer, writes_unless_listed)
    if writes_unless_listed and call.method in _READ_METHODS:
        return Invocation(action=None, parsed=len(call.methods) == 1, method=call.method)
    return None


def failures_at(catalogs: Iterable[Catalog], call: WireRequest) -> Iterator[FailureSpec]:
    """Those of each catalog whose service the request goes to, whether or not it lists the call."""
    for catalog in catalogs:
        below = (base.below(readings(call.path)[0]) for base in _bases_serving(catalog, call))
        if (rest := next((it for it in below if it is not None), None)) is None:
            continue
        yield from catalog.spec.failure
        leaves = (leaf for leaf in catalog.leaves.values() if leaf.spec.kind == "graphql")
        if any(route.match(rest) for leaf in leaves for route in leaf.routes):
            yield from GRAPHQL


def _bases_serving(catalog: Catalog, call: WireRequest) -> Iterator[Base]:
    return (base for base in catalog.bases if any(base.serves(*it) for it in call.servers))


def _is_plain(call: WireRequest, base: Base) -> bool:
    return (
        base.trusted
        and base.scheme == call.url.scheme
        and len(call.servers) == len(call.methods) == 1
        and "//" not in call.path
        and not climbs(call.path)
    )


def _is_batch(catalog: Catalog, paths: list[Segments]) -> bool:
    batches = {folded(readings(path)[0]) for path in catalog.spec.batch_paths}
    return any(folded(segments) in batches for segments in paths)


def _batch(catalog: Catalog, call: WireRequest) -> Invocation:
    """A batch can carry any request, so it answers to the rules of every command."""
    also = tuple(
        Invocation(
            action=leaf.action,
            side_effect=leaf.side_effect,
            parsed=False,
            flags={name: unset(field) for name, field in leaf.fields.items()},
        )
        for leaf in catalog.leaves.values()
        if leaf.routes
    )
    summary = f"A batch of {catalog.spec.id} requests"
    return Invocation(action=None, parsed=False, summary=summary, method=call.method, also=also)


def _hits(
    catalog: Catalog, call: WireRequest, base: Base, rest: Segments, plain: bool
) -> list[RouteMatch]:
    methods = {*call.methods, *(["GET"] if "HEAD" in call.methods else [])}
    if base.upload and "PUT" in methods:
        methods.add("POST")  # A resumable upload continues by PUT.
    found = []
    for leaf in catalog.leaves.values():
        any_verb = catalog.spec.rpc or leaf.spec.kind == "graphql"
        for route in leaf.routes:
            if (any_verb or route.method in methods) and (matched := route.match(rest)):
                values, same_case = matched
                is_root = not rest or "" in values.values()
                exact = (
                    plain
                    and same_case
                    and route is leaf.routes[0]
                    and (route.method in methods or call.method in (*_READ_METHODS, "POST"))
                    and (is_root or call.path.endswith("/") == route.template.endswith("/"))
                )
                found.append((route, same_case, RouteMatch(catalog, leaf, values, exact)))
    # As on the server, /drafts/send is not /drafts/{id}.
    return [
        hit
        for route, _, hit in found
        if not any(
            same_case and other.method == route.method and other.specificity > route.specificity
            for other, same_case, _ in found
        )
    ]


def _combine(
    hits: list[RouteMatch], call: WireRequest, prefer: Leaf | None, writes_unless_listed: bool
) -> Invocation:
    distinct: dict[object, RouteMatch] = {}
    for hit in sorted(hits, key=lambda hit: not hit.exact):
        distinct.setdefault((hit.leaf, *hit.values.items()), hit)
    hits = sorted(
        distinct.values(), key=lambda hit: (hit.leaf is not prefer, not hit.leaf.side_effect)
    )
    certain = all(hit.exact for hit in hits)
    # A server that decodes an escaped slash early would route the call somewhere unlisted.
    escaped = any(mark in call.path.lower() for mark in ("%2f", "%5c", "%25", "\\"))
    is_clear = call.query.clear and all(body_of(hit.leaf, call).clear for hit in hits)
    doubtful = not certain or escaped or not is_clear
    first, *others = (_invocation(hit, call, certain) for hit in hits)
    return replace(
        first,
        side_effect=any(it.side_effect for it in (first, *others))
        or (doubtful and writes_unless_listed),
        also=(
            *(replace(it, also=()) for it in others),
            *(x for it in (first, *others) for x in it.also),
        ),
    )


def _invocation(hit: RouteMatch, call: WireRequest, certain: bool) -> Invocation:
    leaf = hit.leaf
    reader = FlagReader(leaf, call, hit.values, rpc=hit.catalog.spec.rpc)
    parsed = certain and reader.complete
    only_queries = (
        parsed
        and leaf.spec.kind == "graphql"
        and runs_a_query(reader.flags["query"].value, reader.flags["operation-name"].value)
    )
    return Invocation(
        action=leaf.action,
        side_effect=(leaf.side_effect and not only_queries)
        or has_key(call.body.document, leaf.spec.writes_with),
        parsed=parsed,
        flags=reader.flags,
        summary=leaf.spec.summary,
        wording=wording(leaf.spec, leaf.routes[0].names, reader.flags),
        method=call.method,
        target=leaf.target,
        also=tuple(overlapping(leaf, hit.catalog.leaves, reader.flags)),
    )
