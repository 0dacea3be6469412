"""uv, held to wheels, and to the user's settings alone."""

import re
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

import msgspec
from uv import find_uv_bin

from anyruntime.drivers.program.packages import compiled
from anyruntime.drivers.program.packages.index import uv_settings
from anyruntime.drivers.program.packages.lock import MAX_RELEASES, Pin
from anyruntime.model.errors import UsageError

PYTHON_VERSION = "3.14"
# One platform on every machine, so that a lock means the same files everywhere. It is not the
# cage's own: few packages have wheels for that, and uv would quietly choose ancient releases.
PLATFORM = "x86_64-manylinux_2_28"

_PINNED = re.compile(r"^([^\s=#]+)==(\S+) *(?:# via (.*))?$", re.MULTILINE)


class InstallerError(Exception):
    """uv failed. The text is its own account."""


def resolve(requirements: Sequence[str], workshop: Path) -> list[Pin]:
    options = ("--no-header", "--annotation-style=line", "--no-universal", "--strip-extras")
    held = workshop / "tested-releases.txt"
    held.write_text("\n".join(map(str, compiled.ALLOWED.values())))
    try:
        listing = _uv(workshop, requirements, PLATFORM, "compile", "-", "-c", str(held), *options)
    except InstallerError as error:
        raise UsageError(
            f"cannot resolve {', '.join(requirements)[:300]}:\n{error}\n{_advice(str(error))}"
        ) from error
    pins = [
        {"name": name, "version": version, "requiredBy": _names(via)}
        for name, version, via in _PINNED.findall(listing)
    ]
    if len(pins) > MAX_RELEASES:
        raise UsageError(f"that comes to {len(pins)} packages; the limit is {MAX_RELEASES}.")
    try:
        return msgspec.convert(pins, list[Pin])
    except msgspec.ValidationError as error:
        raise UsageError(f"the index gave a package that cannot be recorded: {error}") from error


def _names(via: str) -> list[str]:
    """The others in uv's note are its input files, as in `-c FILE`."""
    return [name for name in via.split(", ") if re.fullmatch("[a-z0-9][a-z0-9-]*", name)]


def _advice(account: str) -> str:
    if held := [str(release) for name, release in compiled.ALLOWED.items() if name in account]:
        return (
            f"The cage has only tested releases of compiled packages: {', '.join(held)}. "
            "Loosen the version that asks for another."
        )
    return (
        f"Only wheels that suit Python {PYTHON_VERSION} are used. "
        "Check the names, the versions, and the index in your uv or pip settings."
    )


def unpack(pin: Pin, workshop: Path) -> Path:
    """A new folder with the files of that one wheel."""
    target = Path(tempfile.mkdtemp(dir=workshop))
    platform = compiled.PLATFORM if pin.name in compiled.ALLOWED else PLATFORM
    options = ("--no-deps", "--link-mode=copy", "--no-compile-bytecode", "--no-require-hashes")
    _uv(workshop, [str(pin)], platform, "install", "-r", "-", "--target", str(target), *options)
    return target


def _uv(workshop: Path, requirements: Sequence[str], platform: str, *arguments: str) -> str:
    # uv looks upwards for a project's settings, and stops at the first that it finds.
    (workshop / "uv.toml").touch()
    index_options, environment = uv_settings()
    try:
        done = subprocess.run(
            [
                *(find_uv_bin(), "pip", *arguments, *index_options),
                *("--only-binary=:all:", "--no-sources", "--color=never", "--no-progress"),
                *("--python", sys.executable, "--no-python-downloads"),
                *("--python-version", PYTHON_VERSION, "--python-platform", platform),
                *("--directory", str(workshop), "--project", str(workshop)),
            ],
            input="\n".join(requirements),
            env=environment,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
        )
    except OSError as error:
        raise UsageError(f"uv does not start ({error}); install anyconsole again.") from error
    if done.returncode:
        noise = ("warning: The requested Python", "Using ")
        lines = [line for line in done.stderr.splitlines() if not line.startswith(noise)]
        raise InstallerError("\n".join(lines[-30:])[-4000:])
    return done.stdout
