"""The shipped catalogs and the user's own, behind both doors."""

import re
from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from msgspec.structs import replace

from anyruntime.catalogs.catalog import Catalog, build_catalog
from anyruntime.catalogs.endpoints import endpoint_spec
from anyruntime.catalogs.leaf import Invocation, Leaf
from anyruntime.catalogs.matching import failures_at, match_call
from anyruntime.catalogs.recipes import RecipeReader
from anyruntime.catalogs.routes import Base
from anyruntime.catalogs.schema import GRAPHQL, FailureSpec, read_spec
from anyruntime.catalogs.wire import WireRequest
from anyruntime.config import ToolSettings, UserConfig
from anyruntime.model.errors import EffectError, UsageError
from anyruntime.places import Places

if TYPE_CHECKING:
    import click
    import httpx

SHIPPED = Path(__file__).parent / "shipped"


def catalog_files(places: Places) -> list[Path]:
    """Shipped files first. Names with a leading dot are what editors and Finder leave behind."""
    return [
        path
        for folder in (SHIPPED, places.tools)
        if folder.exists()
        for path in sorted(folder.iterdir())
        if path.suffix.lower() == ".toml" and not path.name.startswith(".")
    ]


def _endpoint(places: Places, tool: str, settings: ToolSettings, *, is_taken: bool) -> Catalog:
    url, place = settings.graphql or "", f"{places.config_file}: [tools.{tool}]"
    if is_taken or settings.base_url is not None:
        raise UsageError(
            f"{place}: graphql declares a service of its own; give it a name that no catalog "
            "has, and no base_url"
        )
    try:
        Base.parse(url)
    except ValueError as error:
        raise UsageError(f"{place} graphql: {error}") from error
    return build_catalog(endpoint_spec(tool, url), places.config_file, settings)


def _any_catalog(config: UserConfig) -> Catalog | None:
    """The any server has no public address, so its catalog is in use only once one is set."""
    url = (config.any.base_url or "").rstrip("/").removesuffix("/v1") + "/v1"
    try:
        Base.parse(url)
    except ValueError:
        return None
    path = SHIPPED.with_name("any.toml")
    return build_catalog(replace(read_spec(path), base_url=url), path, config.tools.get("any"))


class Catalogs:
    """Every catalog in use: the shipped ones and the user's."""

    def __init__(self, catalogs: Iterable[Catalog]) -> None:
        self._by_id = {it.spec.id: it for it in sorted(catalogs, key=lambda it: it.spec.id)}
        self._trees: dict[str, click.Command] = {}
        self._serving = lru_cache(maxsize=64)(self._find_serving)

    @classmethod
    def load(cls, places: Places, config: UserConfig) -> Self:
        try:
            paths = catalog_files(places)
        except OSError as error:
            raise UsageError(f"cannot list {places.tools}: {error.strerror}") from error
        found: dict[str, Catalog] = {}
        for path in paths:
            spec = read_spec(path)
            earlier = found.get(spec.id)
            if earlier and earlier.source.parent == path.parent:
                raise UsageError(f'{path}: {earlier.source} has the id "{spec.id}" too; change one')
            found[spec.id] = build_catalog(spec, path, config.tools.get(spec.id))
        for tool, settings in config.tools.items():
            if settings.graphql is not None:
                found[tool] = _endpoint(places, tool, settings, is_taken=tool in found)
        if "any" not in found and (server := _any_catalog(config)):
            found["any"] = server
        if unknown := config.tools.keys() - found.keys():
            raise UsageError(
                f"{places.config_file}: [tools.{min(unknown)}] names no catalog; "
                f"there are {', '.join(sorted(found))}"
            )
        return cls(found.values())

    def listing(self) -> list[dict[str, str]]:
        return [{"id": tool, "summary": it.spec.summary} for tool, it in self._by_id.items()]

    def actions(self) -> dict[str, set[str]]:
        return {
            leaf.action: set(leaf.fields)
            for catalog in self._by_id.values()
            for leaf in catalog.leaves.values()
        }

    def commands(self, tool: str) -> list[dict[str, Any]]:
        """One row for each leaf, hidden ones included."""
        return [
            {
                "action": leaf.action,
                "command": " ".join(words),
                "sideEffect": leaf.side_effect,
                "route": leaf.spec.route,
                "flags": sorted(leaf.fields),
                "hidden": leaf.spec.hidden,
                "summary": leaf.spec.summary,
            }
            for words, leaf in self._catalog(tool).leaves.items()
        ]

    def snapshot(self) -> dict[str, dict[str, Any]]:
        """All that decides how a call is classified, by tool and action id. No prose."""
        entries: dict[str, dict[str, Any]] = {}
        for tool, catalog in self._by_id.items():
            spec = catalog.spec
            entries[tool] = {
                "urls": [spec.base_url, *spec.alternate_urls],
                "unlistedGetReads": spec.unlisted_get_reads,
                "rpc": spec.rpc,
            }
            for leaf in catalog.leaves.values():
                entries[leaf.action] = {
                    "sideEffect": leaf.side_effect,
                    "kind": leaf.spec.kind,
                    "routes": [f"{route.method} {route.template}" for route in leaf.routes],
                    "flags": sorted(leaf.fields),
                }
                if overlaps := leaf.spec.counts_as:
                    entries[leaf.action]["countsAs"] = [it.command for it in overlaps]
        return dict(sorted(entries.items()))

    def resolve(
        self,
        tool: str,
        argv: list[str],
        account: str | None = None,
        answer_to: Callable[[list[str]], Any] = lambda argv: None,
    ) -> Invocation:
        """The facts about a command line, and the request that it stands for.

        `answer_to` gives the JSON of each read that has been made for it, by that read's argv.
        """
        from anyruntime.catalogs.resolving import resolve_argv
        from anyruntime.catalogs.tree import build_tree

        catalog = self._catalog(tool)
        if account is not None:
            if not re.fullmatch(r"[\w.@+-]+", account):
                raise EffectError("ValueError", f"{account!r} is not an account name")
            if catalog.account_ref is None:
                raise EffectError("ValueError", f"{tool} has no credential, so it has no accounts")
        if tool not in self._trees:
            self._trees[tool] = build_tree(catalog)
        tree = self._trees[tool]
        return resolve_argv(
            self._by_id.values(), catalog, tree, argv, account, RecipeReader(answer_to)
        )

    def match(
        self,
        method: str,
        url: "httpx.URL",
        headers: Mapping[str, str],
        body: bytes | None,
        body_known: bool = True,
    ) -> Invocation | None:
        """The facts about a raw request, or None when its verb says all there is to say."""
        call = WireRequest(method.upper(), url, headers, body if body_known else None, body_known)
        return match_call(self._serving(call.servers), call)

    def failures(self, url: "httpx.URL", *, is_graphql: bool = False) -> list[FailureSpec]:
        """The bad answers that a request to `url` may get. The first that fits counts."""
        call = WireRequest("GET", url, {}, None)
        declared = failures_at(self._serving(call.servers), call)
        return [*declared, *(GRAPHQL if is_graphql else ())]

    def _find_serving(self, servers: frozenset[tuple[str, int | None]]) -> list[Catalog]:
        return [
            catalog
            for catalog in self._by_id.values()
            if any(base.serves(*server) for base in catalog.bases for server in servers)
        ]

    def command_of(self, action: str) -> tuple[Catalog, Leaf] | None:
        catalog = self._by_id.get(action.partition(".")[0])
        leaf = catalog and catalog.leaves.get(tuple(action.partition(".")[2].split("_")))
        return (catalog, leaf) if catalog and leaf else None

    def _catalog(self, tool: str) -> Catalog:
        if tool not in self._by_id:
            known = ", ".join(self._by_id)
            raise EffectError("unknown_tool", f"there is no tool {tool!r}; the tools are {known}")
        return self._by_id[tool]
