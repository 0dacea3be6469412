"""Listing, linting and drafting service catalogs."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from anyruntime.catalogs import Catalogs
from anyruntime.catalogs.catalog import UNCLASSIFIED, build_catalog, violations
from anyruntime.catalogs.registry import catalog_files
from anyruntime.catalogs.schema import read_spec
from anyruntime.client.subject import Subject
from anyruntime.files import read_text, replace_file
from anyruntime.model.errors import UsageError
from anyruntime.model.values import Object

if TYPE_CHECKING:
    from anyruntime.catalogs.openapi import CatalogDraft


class Problem(NamedTuple):
    """A place where a catalog breaks a rule of the tree, or cannot be read."""

    file: str
    rule: str
    command: str | None
    message: str


class ServiceCatalogs(Subject):
    """The shipped catalogs and the user's. Listings are the JSON that a program gets too."""

    def _load(self) -> Catalogs:
        return Catalogs.load(self._places, self._load_config())

    def listing(self) -> list[Object]:
        return self._load().listing()

    def commands(self, tool: str) -> list[Object]:
        return self._load().commands(tool)

    def snapshot(self) -> dict[str, Object]:
        """Every action's classification, by name."""
        return self._load().snapshot()

    def lint(self, files: Sequence[Path] = ()) -> tuple[int, list[Problem]]:
        """How many catalogs were checked, `files` or else all, and what is wrong with them."""
        paths = files or catalog_files(self._places)
        problems = [problem for path in paths for problem in _problems(path)]
        if not files and not problems:
            self._load()  # Clashes between files, and with config.toml, show only here.
        return len(paths), problems

    def draft(
        self, openapi: Path | str, tool: str | None, base_url: str | None, *, get_reads: bool
    ) -> "CatalogDraft":
        """From a file, or from a URL if `openapi` is a string."""
        from anyruntime.catalogs.openapi import draft_catalog

        return draft_catalog(openapi, tool, base_url, get_reads=get_reads)

    def install(self, draft: "CatalogDraft") -> Path:
        """Put a draft where runs find it. It never replaces a catalog, which may hold edits."""
        path = self._places.tools / f"{draft.id}.toml"
        if path.is_file() and read_text(path) == draft.toml:
            return path
        taken = [
            it for it in catalog_files(self._places) if it == path or read_spec(it).id == draft.id
        ]
        if taken or (draft.id == "any" or self._is_endpoint(draft.id)):
            where = f" ({taken[0]})" if taken else ""
            raise UsageError(
                f"a catalog is already called {draft.id}{where}. Give the new one another --id, "
                "or save it with -o FILE to compare the two."
            )
        path.parent.mkdir(parents=True, exist_ok=True)
        replace_file(path, draft.toml.encode(), mode=0o644)
        return path

    def _is_endpoint(self, tool: str) -> bool:
        settings = self._load_config().tools.get(tool)
        return bool(settings and settings.graphql)


def _problems(path: Path) -> Iterator[Problem]:
    try:
        spec = read_spec(path)
        found = list(violations(spec))
        yield from (Problem(str(path), it.rule, it.command, f"{path}: {it}") for it in found)
        if all(it.rule == UNCLASSIFIED for it in found):
            build_catalog(spec, path)
    except UsageError as error:
        yield Problem(str(path), "format", None, str(error))
