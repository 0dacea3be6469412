"""What goes into the interpreter, and the digest that names it."""

import hashlib
import os
from importlib.util import find_spec
from pathlib import Path

from anyruntime.model.errors import UsageError

CAGE = Path(__file__).parent
GUEST = CAGE.parents[2] / "guest"

# Import name -> distribution name.
BUILT_IN = {
    "bs4": "beautifulsoup4",
    "markdownify": "markdownify",
    "soupsieve": "soupsieve",
    "typing_extensions": "typing_extensions",
    "tzdata": "tzdata",
}
TOOLCHAIN = {"componentize_py": "componentize_py", "wasmtime": "wasmtime"}


def kernel_files() -> list[Path]:
    """Not the bundled programs, which are loaded by effect."""
    files = (file for pattern in ("*.py", "*/*.py") for file in GUEST.glob(pattern))
    return sorted(file for file in files if file.parent.name != "programs")


def locate(module: str) -> Path:
    """The folder of an installed package, or the file of a lone module."""
    spec = find_spec(module)
    if spec is None or spec.origin is None:
        raise UsageError(f"the Python package {module} is missing; install anyconsole again")
    origin = Path(spec.origin)
    return origin.parent if spec.submodule_search_locations else origin


def digest(extensions: bytes = b"") -> str:
    """Built bytes differ from one build to the next, so the inputs identify a kernel."""
    sha256 = hashlib.sha256(extensions)
    for file in (*kernel_files(), CAGE / "build.py", CAGE / "engine.py"):
        sha256.update(file.name.encode() + b"\0" + file.read_bytes() + b"\0")
    sha256.update(" ".join(_releases()).encode())
    return sha256.hexdigest()


def _releases() -> list[str]:
    # Folder names give the versions in a hundredth of the time that importlib.metadata takes.
    packages = BUILT_IN | TOOLCHAIN
    prefixes = tuple(f"{distribution}-" for distribution in packages.values())
    sites = {locate(module).parent for module in packages}
    return sorted(name for site in sites for name in os.listdir(site) if name.startswith(prefixes))
