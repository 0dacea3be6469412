"""The user's index settings. uv reads its own; pip's are passed on where uv has none."""

import configparser
import os
import sys
from pathlib import Path

from anyruntime.files import read_text, read_toml
from anyruntime.model.errors import UsageError

_INDEX_SETTINGS = (
    "index",
    "default-index",
    "index-url",
    "extra-index-url",
    "find-links",
    "no-index",
)
_TRUE = ("1", "true", "yes", "on")


def uv_settings() -> tuple[list[str], dict[str, str]]:
    """Options and the environment for uv. Addresses go in the latter: they may hold a password."""
    pip, options = _pip_settings(), []
    passed_on = {
        "SSL_CERT_FILE": _absolute(pip.get("cert", "")),
        "SSL_CLIENT_CERT": _absolute(pip.get("client-cert", "")),
    }
    if not any(name.lower() in ("https_proxy", "http_proxy", "all_proxy") for name in os.environ):
        passed_on["ALL_PROXY"] = pip.get("proxy", "")
    if not _uv_has_an_index():
        links = map(_absolute, pip.get("find-links", "").split())
        passed_on |= {
            "UV_DEFAULT_INDEX": _absolute(pip.get("index-url", "")),
            "UV_INDEX": " ".join(map(_absolute, pip.get("extra-index-url", "").split())),
            # pip passes over a folder that is not there, and uv stops at it.
            "UV_FIND_LINKS": ",".join(
                each for each in links if "://" in each or Path(each).exists()
            ),
            "UV_INSECURE_HOST": " ".join(pip.get("trusted-host", "").split()),
            # pip's settings were written for a tool that takes the best release of any index.
            "UV_INDEX_STRATEGY": "unsafe-best-match",
        }
        options += ["--no-index"] if pip.get("no-index", "").lower() in _TRUE else []
    missing = {name: value for name, value in passed_on.items() if not os.environ.get(name)}
    return options, os.environ | {name: value for name, value in missing.items() if value}


def _absolute(location: str) -> str:
    """uv runs in a folder of its own."""
    is_path = location and "://" not in location
    return os.path.abspath(os.path.expanduser(location)) if is_path else location


def _config_folders() -> list[Path]:
    """The system's and then the user's, as both tools search them."""
    system = (os.environ.get("XDG_CONFIG_DIRS") or "/etc/xdg").split(os.pathsep)
    user = os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")
    return [*map(Path, system), Path(user)]


def _uv_has_an_index() -> bool:
    if any(os.environ.get(f"UV_{name.upper().replace('-', '_')}") for name in _INDEX_SETTINGS):
        return True
    files = [folder / "uv" / "uv.toml" for folder in (Path("/etc"), *_config_folders())]
    if chosen := os.environ.get("UV_CONFIG_FILE"):
        files = [Path(chosen)]
    elif os.environ.get("UV_NO_CONFIG", "").lower() in _TRUE:
        files = []
    tables = [read_toml(file) for file in files if os.path.isfile(file)]
    tables += [table["pip"] for table in tables if isinstance(table.get("pip"), dict)]
    return any(table.get(name) for table in tables for name in _INDEX_SETTINGS)


def _pip_settings() -> dict[str, str]:
    parser = configparser.RawConfigParser(strict=False)
    for file in filter(os.path.isfile, _pip_files()):
        try:
            parser.read_string(read_text(file))
        except configparser.Error as error:
            # The error's own text quotes the line, which may hold a password.
            raise UsageError(f"pip's settings in {file} are malformed; correct them.") from error
    written = [
        pair for name in ("global", "install") if name in parser for pair in parser.items(name)
    ]
    written += [(name[4:], value) for name, value in os.environ.items() if name.startswith("PIP_")]
    return {name.lower().replace("_", "-"): value for name, value in written if value}


def _pip_files() -> list[Path]:
    """In rising order of precedence."""
    chosen = os.environ.get("PIP_CONFIG_FILE", "")
    if chosen == os.devnull:
        return []
    *system, user = (folder / "pip" for folder in _config_folders())
    home, mac = Path(os.path.expanduser("~")), "Library/Application Support/pip"
    users = [] if os.path.isfile(chosen) else [home / ".pip", home / mac, user]
    folders = [*system, Path("/etc"), Path("/", mac), *users, Path(sys.prefix)]
    return [*(folder / "pip.conf" for folder in folders), Path(chosen)]
