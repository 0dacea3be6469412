"""The exact packages of a run, as its header records them, and the compiled ones that can run."""

from typing import Annotated, Any

import msgspec

from anyruntime.model.errors import UsageError

MAX_RELEASES = 1000

# A lock may come from anyone's export, and these become file names and requirements.
Name = Annotated[str, msgspec.Meta(pattern=r"\A[a-z0-9]+(-[a-z0-9]+)*\Z", max_length=100)]
_NORMAL_VERSION = (
    r"\A([0-9]+!)?[0-9]+(\.[0-9]+)*((a|b|rc)[0-9]+)?(\.post[0-9]+)?(\.dev[0-9]+)?"
    r"(\+[a-z0-9]+(\.[a-z0-9]+)*)?\Z"
)
Version = Annotated[str, msgspec.Meta(pattern=_NORMAL_VERSION, max_length=64)]
Digest = Annotated[str, msgspec.Meta(pattern=r"\A[0-9a-f]{64}\Z")]


class OnlyResolvesForHost(UsageError):
    """The requirements have releases for this machine's Python, and none for the cage's."""


class Pin(msgspec.Struct, frozen=True, kw_only=True, rename="camel", forbid_unknown_fields=True):
    """One version of one package, as resolution chose it."""

    name: Name
    version: Version
    required_by: tuple[Name, ...] = ()

    def __str__(self) -> str:
        return f"{self.name}=={self.version}"


class Release(Pin, frozen=True, kw_only=True):
    """A pin whose files are known."""

    sha256: Digest
    """Of the files that the cage is given, so it is the same from every index and mirror."""


class PackageLock(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """What was asked for, and what that came to."""

    requested: tuple[str, ...]
    releases: Annotated[tuple[Release, ...], msgspec.Meta(max_length=MAX_RELEASES)]
    shadowed: tuple[str, ...] = ()
    """Top-level modules of the packages whose names the program's own files take."""


def recorded_lock(recorded: Any) -> PackageLock:
    try:
        lock = msgspec.convert(recorded, PackageLock)
        if len({release.name for release in lock.releases}) < len(lock.releases):
            raise ValueError("a package is in it twice")
    except (msgspec.ValidationError, ValueError) as error:
        raise UsageError(
            f"the run's list of packages is damaged, so nothing was fetched: {str(error)[:300]}. "
            "Export the run again from where it was recorded."
        ) from error
    return lock


WASM_PLATFORM = "wasm32-pyemscripten_2026_0"

# The compiled packages that run in the cage. Resolution is held to these releases. One joins once
# tests/packages/test_compiled.py passes on it. Its digest covers the native module, so no other
# machine code can reach the interpreter under one of these names.
TESTED_COMPILED = {
    name: Release(name=name, version=version, sha256=sha256)
    for name, version, sha256 in (
        ("jiter", "0.21.0", "f4faf90b64d68823f96c0c5d4bf2c6b518464e23d465b8fcda63f1ff7fd02297"),
        (
            "pydantic-core",
            "2.50.5",
            "aabcfe7fdb4212d989813d7103215a08d84dad7d142b8f5140f47c626f8bec34",
        ),
        (
            "rpds-py",
            "2026.12.2",
            "ce939d81173266e9eb6d0c7496ba190cd47a41c06670bfaa6d6a0a023ab29bbe",
        ),
    )
}
