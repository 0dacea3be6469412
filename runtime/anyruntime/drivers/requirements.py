"""Reading what a program declares. Only names and versions pass: a path or a URL can run code."""

import os
import re
import tomllib
from pathlib import Path

from anyruntime.files import read_text
from anyruntime.model import limits
from anyruntime.model.errors import UsageError

MAX_REQUIREMENTS = 1000
MAX_FILES = 1000
MAX_REQUIREMENT_CHARACTERS = 1000

_BLOCK_START, _BLOCK_END = "# /// script", "# ///"
_COMMENT = re.compile(r"(^|\s)#.*")
_HASH = re.compile(r"\s--hash[= ]\S+")
_INCLUDE = re.compile(r"(?:-r|--requirement)[\s=]*([^\0]+)")
# To uv, a name with such an ending is a file.
_ARCHIVE = re.compile(r"\.(whl|zip|tar|tgz|tbz|txz|tlz|tar\.\w+)\Z", re.IGNORECASE)
_LIST_OF_PACKAGES = re.compile(r".*requirements.*\.(txt|in)|pyproject\.toml")


def in_script(source: str, name: str) -> list[str]:
    """The dependencies of the PEP 723 block. Its `[tool.uv]` is not the script's to set."""
    if _BLOCK_START not in source:
        return []
    blocks = _blocks(source.removeprefix("\ufeff"), name)
    if len(blocks) > 1:
        raise UsageError(f"{name} has {len(blocks)} `{_BLOCK_START}` blocks; keep one.")
    try:
        declared = tomllib.loads("".join(blocks)).get("dependencies", [])
    except (ValueError, RecursionError) as error:
        raise UsageError(f"the `{_BLOCK_START}` block of {name} is not TOML: {error}") from error
    if not (isinstance(declared, list) and all(isinstance(each, str) for each in declared)):
        raise UsageError(f'in {name}, write dependencies as a list: ["requests", "rich>=13"]')
    return declared


def _blocks(source: str, name: str) -> list[str]:
    blocks = []
    lines = (line.rstrip() for line in source.split("\n"))
    for line in lines:
        if line != _BLOCK_START:
            continue
        comments, is_closed = [], False
        for comment in lines:
            if comment == _BLOCK_START and is_closed:
                raise UsageError(f"{name} has two `{_BLOCK_START}` blocks; keep one.")
            if not comment.startswith("#"):
                break
            comments.append(comment)
            is_closed = is_closed or comment == _BLOCK_END
        # PEP 723 has a block that is never closed count as a plain comment.
        if is_closed:
            end = len(comments) - comments[::-1].index(_BLOCK_END) - 1
            blocks.append("\n".join(comment[1:] for comment in comments[:end]))
    return blocks


def in_file(path: Path) -> list[str]:
    """The requirements of a requirements.txt, and of the files that it includes."""
    found: list[str] = []
    files, seen = [path], {os.path.realpath(path)}
    for file in files:
        for written in read_text(file, limits.SOURCE_BYTES).replace("\\\n", " ").split("\n"):
            line = _HASH.sub("", _COMMENT.sub("", written)).strip()
            if include := _INCLUDE.fullmatch(line):
                included = file.parent / include[1]
                if (real := os.path.realpath(included)) not in seen:
                    seen.add(real)
                    files.append(included)
                if len(files) > MAX_FILES:
                    raise UsageError(f"{path} can include {MAX_FILES} files at most.")
            elif line:
                found.append(checked(line, str(file)))
            check_count(found)
    return found


def check_count(requirements: list[str]) -> None:
    if len(requirements) > MAX_REQUIREMENTS:
        raise UsageError(f"a program can declare {MAX_REQUIREMENTS} packages at most.")


def checked(text: str, where: str) -> str:
    """`text` in its normal form, if it is a name with no more than extras, versions and markers."""
    from packaging.requirements import InvalidRequirement, Requirement

    refused = f"{where}: {text[:200]!r} is refused."
    if text.lstrip().startswith("-"):
        raise UsageError(
            f"{refused} Declare names and versions only; "
            "the index comes from your own uv or pip settings."
        )
    # The index may well have a stranger's package of that name.
    if _LIST_OF_PACKAGES.fullmatch(text.strip()):
        raise UsageError(f"{refused} It names a file; --requirements takes a requirements.txt.")
    try:
        is_plain = len(text) <= MAX_REQUIREMENT_CHARACTERS and text.replace("\t", " ").isprintable()
        requirement = Requirement(text) if is_plain and not set(text) & set("$#\\/") else None
    except (InvalidRequirement, RecursionError):
        requirement = None
    if requirement is None or requirement.url or _ARCHIVE.search(requirement.name):
        raise UsageError(
            f"{refused} Give one package's name and its versions, as in requests>=2.32; "
            "never a path or a URL."
        )
    return str(requirement)


def name_of(requirement: str) -> str:
    """The package's name, in the form in which names are compared."""
    name = re.split(r"[^\w.-]", requirement.strip(), maxsplit=1)[0]
    return re.sub(r"[-_.]+", "-", name).lower()
