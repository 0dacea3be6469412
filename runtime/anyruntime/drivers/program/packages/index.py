"""The user's index settings: uv's, and pip's unless uv names the default index itself.

uv is given only these, and never the whole of its own settings: `no-binary` there would have it
build a package, and so run that package's code on the host.
"""

import configparser
import os
import sys
from pathlib import Path
from typing import Any, NamedTuple

from anyruntime.files import read_text, read_toml
from anyruntime.model.errors import UsageError

_LOCATIONS = ("index", "default-index", "index-url", "extra-index-url", "find-links")
_PASSED_ON = (
    *_LOCATIONS,
    *("no-index", "index-strategy", "keyring-provider", "exclude-newer", "exclude-newer-package"),
    *("allow-insecure-host", "insecure-host", "native-tls", "system-certs", "credentials-dir"),
    *("http-proxy", "https-proxy", "no-proxy", "http-timeout", "http-retries"),
    *("offline", "cache-dir", "no-cache"),
)
_TRUE = ("1", "true", "yes", "on")


class IndexSettings(NamedTuple):
    """What uv is to run with."""

    file: dict[str, Any]
    """The content of its uv.toml."""
    environment: dict[str, str]


def index_settings() -> IndexSettings:
    file, pip = _uv_settings(), _pip_settings()
    environment = {name: value for name, value in os.environ.items() if _is_passed_on(name)}
    if links := environment.get("UV_FIND_LINKS"):
        environment["UV_FIND_LINKS"] = ",".join(_absolute(links.split(",")))
    from_pip = {
        "SSL_CERT_FILE": _absolute(pip.get("cert", "")),
        "SSL_CLIENT_CERT": _absolute(pip.get("client-cert", "")),
    }
    if not any(name.lower() in ("https_proxy", "http_proxy", "all_proxy") for name in environment):
        from_pip["ALL_PROXY"] = pip.get("proxy", "")
    environment = {name: value for name, value in from_pip.items() if value} | environment

    def names(*settings: str) -> bool:
        return any(file.get(name) or environment.get(_variable(name)) for name in settings)

    has_default = any(isinstance(it, dict) and it.get("default") for it in file.get("index", ()))
    # An extra index of uv's leaves the default open, and PyPI must not be asked for private names.
    if not (has_default or names("default-index", "index-url", "no-index")):
        if not names(*_LOCATIONS):
            # These settings were written for a tool that takes the best release of any index.
            file.setdefault("index-strategy", "unsafe-best-match")
        for name, value in _index_of_pip(pip).items():
            is_joined = isinstance(value, list) and isinstance(file.get(name), list)
            file[name] = file[name] + value if is_joined else file.get(name, value)
    return IndexSettings(file, environment)


def _variable(setting: str) -> str:
    return f"UV_{setting.upper().replace('-', '_')}"


def _is_passed_on(variable: str) -> bool:
    """UV_INDEX_NAME_USERNAME and its password are an index's credentials."""
    is_uvs = variable.startswith("UV_") and not variable.startswith("UV_INDEX_")
    return not is_uvs or variable in map(_variable, _PASSED_ON)


def _index_of_pip(pip: dict[str, str]) -> dict[str, Any]:
    links = _absolute(pip.get("find-links", "").split())
    settings = {
        "index-url": _absolute(pip.get("index-url", "")),
        "extra-index-url": _absolute(pip.get("extra-index-url", "").split()),
        # pip passes over a folder that is not there, and uv stops at it.
        "find-links": [each for each in links if "://" in each or os.path.exists(each)],
        "no-index": pip.get("no-index", "").lower() in _TRUE,
        "allow-insecure-host": pip.get("trusted-host", "").split(),
    }
    return {name: value for name, value in settings.items() if value}


def _absolute(location: Any, base: Path = Path()) -> Any:
    """uv runs in a folder of its own. `location` may be a list, or an index's table."""
    if isinstance(location, list):
        return [_absolute(each, base) for each in location]
    if isinstance(location, dict):
        return location | {"url": _absolute(location.get("url", ""), base)}
    is_path = isinstance(location, str) and location and "://" not in location
    return os.path.abspath(base / os.path.expanduser(location)) if is_path else location


def _config_folders() -> list[Path]:
    """The system's and then the user's, as both tools search them."""
    system = (os.environ.get("XDG_CONFIG_DIRS") or "/etc/xdg").split(os.pathsep)
    user = os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")
    return [*map(Path, system), Path(user)]


def _uv_settings() -> dict[str, Any]:
    files = [folder / "uv" / "uv.toml" for folder in (Path("/etc"), *_config_folders())]
    if chosen := os.environ.get("UV_CONFIG_FILE"):
        files = [Path(chosen)]
    elif os.environ.get("UV_NO_CONFIG", "").lower() in _TRUE:
        files = []
    settings: dict[str, Any] = {}
    for file in filter(os.path.isfile, files):
        table = read_toml(file)
        of_pip_commands = table["pip"] if isinstance(table.get("pip"), dict) else {}
        for name, value in (*table.items(), *of_pip_commands.items()):
            value = _absolute(value, file.parent) if name in _LOCATIONS else value
            is_joined = isinstance(value, list) and isinstance(settings.get(name), list)
            settings[name] = value + settings[name] if is_joined else value
    return {name: value for name, value in settings.items() if name in _PASSED_ON}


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
