"""uv, held to wheels, and to the user's settings alone."""

import re
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

import msgspec
import tomlkit
from uv import find_uv_bin

from anyruntime.drivers.program.packages import compiled
from anyruntime.drivers.program.packages.index import index_settings
from anyruntime.drivers.program.packages.lock import MAX_RELEASES, Pin
from anyruntime.model.errors import UsageError

PYTHON_VERSION = "3.14"
# One platform on every machine, so that a lock means the same files everywhere. It is not the
# cage's own: few packages have wheels for that, and uv would quietly choose ancient releases.
PLATFORM = "x86_64-manylinux_2_28"

_PINNED = re.compile(r"^([^\s=#]+)==(\S+) *(?:# via (.*))?$", re.MULTILINE)


class InstallerError(Exception):
    """uv failed. The text is its own account."""


class Installer:
    """Runs uv in `workshop`, an empty and private folder, far from any project's settings."""

    def __init__(self, workshop: Path) -> None:
        self._workshop = workshop
        settings = index_settings()
        self._environment = settings.environment
        (workshop / "uv.toml").write_text(tomlkit.dumps(settings.file), encoding="utf-8")
        (workshop / "tested.txt").write_text("\n".join(map(str, compiled.ALLOWED.values())))

    def resolve(self, requirements: Sequence[str]) -> list[Pin]:
        command = ("compile", "-", "-c", "tested.txt", "--no-header", "--annotation-style=line")
        try:
            listing = self._uv(requirements, PLATFORM, *command)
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
            raise UsageError(
                f"the index gave a package that cannot be recorded: {error}"
            ) from error

    def unpack(self, pin: Pin) -> Path:
        """A new folder with the files of that one wheel."""
        target = tempfile.mkdtemp(dir=self._workshop)
        platform = compiled.PLATFORM if pin.name in compiled.ALLOWED else PLATFORM
        self._uv([str(pin)], platform, "install", "-r", "-", "--no-deps", "--target", target)
        return Path(target)

    def _uv(self, requirements: Sequence[str], platform: str, *arguments: str) -> str:
        try:
            done = subprocess.run(
                [
                    *(find_uv_bin(), "pip", *arguments, "--config-file", "uv.toml"),
                    *("--only-binary=:all:", "--color=never", "--no-progress"),
                    *("--python", sys.executable, "--no-python-downloads"),
                    *("--python-version", PYTHON_VERSION, "--python-platform", platform),
                ],
                input="\n".join(requirements),
                cwd=self._workshop,
                env=self._environment,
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
