"""`python -m scripts.catalog_check GITHUB_DESCRIPTION PACKAGES`. Exits 1 on a finding."""

import re
import sys
import tomllib
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import httpx

from anyruntime.catalogs import Catalogs
from anyruntime.catalogs.catalog import Catalog, build_catalog
from anyruntime.catalogs.leaf import Key, Leaf
from anyruntime.catalogs.registry import SHIPPED
from anyruntime.catalogs.schema import read_spec
from scripts.catalog_check import providers
from scripts.catalog_check.providers import Operation

REVIEWED = Path(__file__).with_name("reviewed.toml")

Resembles = Callable[[Operation, Operation], bool]


def _words(operation: Operation) -> list[str]:
    return [word for word in operation.url.split("/")[3:] if not word.startswith("{")]


def _on_github(other: Operation, named: Operation) -> bool:
    """It is about the same kind of thing in a repository, or its route ends in the same word."""
    ours, theirs = _words(named), _words(other)
    kind = 3 if ours[1:2] == ["actions"] else 2
    ends_alike = theirs[0] == ours[0] and theirs[-1].startswith(ours[-1].removesuffix("s"))
    return theirs[:kind] == ours[:kind] or ends_alike


def _on_slack(other: Operation, named: Operation) -> bool:
    """It is of the same family, or has the same verb and acts on a channel."""
    ours, theirs = named.id.lower().split("."), other.id.lower().split(".")
    has_channel = any("channel" in key for key in other.keys)
    return ours[-2] in theirs[:-1] or (ours[-1] in theirs[-1] and has_channel)


def _spelled(key: Key) -> str:
    return "".join("[]" if step is None else f".{step}" for step in key).lstrip(".")


def _leaf_for(catalogs: Catalogs, method: str, url: str) -> Leaf | None:
    found = catalogs.match(method, httpx.URL(re.sub(r"\{[^}]*\}", "1", url)), {}, None)
    command = found and found.action and catalogs.command_of(found.action)
    return command[1] if command else None


def _key_findings(leaf: Leaf, operations: list[Operation]) -> Iterator[tuple[str, str]]:
    described = {key for operation in operations for key in operation.keys}
    keyed = [field for field in leaf.fields.values() if field.key]
    known = {_spelled(key) for field in keyed for key in (field.key, *field.also_keys)}
    known |= set(map(_spelled, leaf.ignored))
    for field in keyed:
        key = _spelled(field.key)
        bare = key.removesuffix("[]")
        if described.isdisjoint({key, bare}):
            yield f"{leaf.action} {key}", "the provider describes no such key"
        twins = {bare.removesuffix("s"), f"{bare}s", f"{bare}_id", f"{bare}_ids"} - {bare}
        for other in sorted(described - known):
            is_inside = field.type != "json" and other.startswith(f"{key}.")
            if (is_inside or other in twins) and f"{other}[]" not in known:
                yield f"{leaf.action} {other}", f"it may be another spelling of --{field.name}"


def findings(
    catalog: Catalog, operations: list[Operation], resembles: Resembles
) -> Iterator[tuple[str, str]]:
    """What a person must look at, each by the name that reviewed.toml would give it."""
    catalogs = Catalogs([catalog])
    leaves = {
        operation: _leaf_for(catalogs, operation.method, operation.url) for operation in operations
    }
    for leaf in catalog.leaves.values():
        if leaf.spec.kind == "request" and not leaf.spec.recipe:
            own = [operation for operation in operations if leaves[operation] is leaf]
            yield from _key_findings(leaf, own) if own else [(leaf.action, "no such operation")]
    writes = [operation for operation, leaf in leaves.items() if leaf and leaf.side_effect]
    for operation, leaf in leaves.items():
        for url in operation.other_urls:
            if _leaf_for(catalogs, operation.method, url) is not leaf:
                yield operation.id, f"it is another action at {url}"
        is_unnamed = leaf is None and operation.method != "GET"
        if is_unnamed and (like := next((it for it in writes if resembles(operation, it)), None)):
            yield operation.id, f"no command names it, and it resembles {like.id}"


def check(github: Path, packages: Path, shipped: Path = SHIPPED) -> Iterator[str]:
    sources: dict[str, tuple[Iterable[Operation], Resembles]] = {
        "github": (providers.github(github), _on_github),
        "gmail": (providers.google(packages, "gmail.v1"), lambda other, named: True),
        "calendar": (providers.google(packages, "calendar.v3"), lambda other, named: True),
        "slack": (providers.slack(packages), _on_slack),
    }
    reviewed = tomllib.loads(REVIEWED.read_text("utf-8"))
    for tool, (described, resembles) in sources.items():
        path, operations = shipped / f"{tool}.toml", list(dict.fromkeys(described))
        found = dict(findings(build_catalog(read_spec(path), path), operations, resembles))
        passed = {name for group in reviewed.get(tool, ()) for name in group["names"]}
        print(f"{tool}: {len(operations):,} operations, {len(passed)} listed in reviewed.toml")
        yield from (f"{tool}: {name}: {why}" for name, why in found.items() if name not in passed)
        yield from (f"{tool}: {name}: stale in {REVIEWED.name}" for name in passed - found.keys())


if __name__ == "__main__":
    if len(sys.argv) != 3 or not all(Path(word).exists() for word in sys.argv[1:]):
        sys.exit("Run `make check-catalogs`, which installs the descriptions.")
    if lines := list(check(*map(Path, sys.argv[1:]))):
        print(*lines, sep="\n")
        sys.exit(f"Close each in its catalog, or say in {REVIEWED.name} why it is harmless.")
