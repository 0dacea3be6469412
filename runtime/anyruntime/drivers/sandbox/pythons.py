"""The Python that runs a script in the sandbox, and the environment of its declared packages."""

import hashlib
import os
import platform
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from anyruntime.drivers.sandbox.settings import AUTHORITIES
from anyruntime.model.errors import UsageError
from anyruntime.places import private_folder


def users_python(workspace: Path) -> str:
    """The active environment's, or else the workspace's `.venv`, or else `python3`."""
    for prefix in (*map(os.environ.get, ("VIRTUAL_ENV", "CONDA_PREFIX")), workspace / ".venv"):
        if prefix and os.path.exists(python := os.path.abspath(Path(prefix, "bin/python"))):
            return python
    return "python3"


def environment_with(cache: Path, declared: Sequence[str], progress: Callable[[str], None]) -> Path:
    """A virtual environment of our own Python with those packages, which is made once.

    No code of theirs runs out here: only wheels are installed, and its Python is never started
    afterwards, since that would run their `.pth` files.
    """
    python = os.path.realpath(sys.executable)
    identity = hashlib.sha256(ascii((python, sys.version, sorted(declared))).encode()).hexdigest()
    folder = private_folder(private_folder(cache) / "environments") / identity[:32]
    if folder.is_dir():
        return folder
    progress(f"Installing {', '.join(declared)[:200]}")
    with tempfile.TemporaryDirectory(dir=folder.parent) as workshop:
        made = Path(workshop, "environment")
        _uv(made.parent, declared, "venv", "--relocatable", "--no-project", "-p", python, str(made))
        install = ("pip", "install", "--only-binary=:all:", "--link-mode=copy", "-r", "-")
        _uv(made.parent, declared, *install, "-p", str(made / "bin/python"))
        for store in made.glob("lib/*/site-packages/certifi/cacert.pem"):
            store.unlink()
            store.symlink_to(AUTHORITIES)
        # It is read-only in the sandbox, where every run would otherwise compile it again.
        compiling = [python, "-I", "-S", "-m", "compileall", "-q", "-j0", str(made / "lib")]
        subprocess.run(compiling, stdin=subprocess.DEVNULL, capture_output=True)
        with suppress(OSError):  # Another run may have made it meanwhile.
            made.rename(folder)
    return folder


def _uv(workshop: Path, declared: Sequence[str], *arguments: str) -> None:
    """Run uv far from any project's settings, with the user's own index."""
    import tomlkit
    from uv import find_uv_bin

    from anyruntime.drivers.program.packages.index import index_settings

    settings = index_settings()
    (workshop / "uv.toml").write_text(tomlkit.dumps(settings.file), encoding="utf-8")
    done = subprocess.run(
        [find_uv_bin(), *arguments, "--config-file=uv.toml", "--quiet", "--no-python-downloads"],
        input="\n".join(declared),
        cwd=workshop,
        env=settings.environment,
        capture_output=True,
        encoding="utf-8",
        errors="replace",
    )
    if done.returncode:
        raise UsageError(
            f"cannot install {', '.join(declared)[:300]}:\n{done.stderr.strip()[-2000:]}\n"
            f"Only wheels that suit Python {platform.python_version()} are used. For anything "
            "else, use an environment of your own: anyconsole wrap -- uv run SCRIPT"
        )
