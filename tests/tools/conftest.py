import json

import httpx
import pytest

from anyruntime.catalogs import Catalogs
from anyruntime.config import UserConfig, load_config
from anyruntime.places import Places


@pytest.fixture(scope="session")
def shipped(tmp_path_factory):
    return Catalogs.load(Places.find(tmp_path_factory.mktemp("home")), UserConfig())


@pytest.fixture
def load(tmp_path):
    """Loads the shipped catalogs with one of the user's, and their config."""

    def load(catalog=None, config=""):
        places = Places.find(tmp_path)
        places.tools.mkdir(exist_ok=True)
        places.config_file.write_text(config)
        if catalog is not None:
            (places.tools / "mine.toml").write_bytes(catalog.encode())
        return Catalogs.load(places, load_config(places))

    return load


@pytest.fixture(scope="session")
def raw(shipped):
    """Classifies a request without sending it. A body that is not bytes travels as JSON."""

    def raw(line, body=None, headers=None, catalogs=shipped):
        method, url = line.split(" ", 1)
        if body is not None and not isinstance(body, bytes):
            body = json.dumps(body).encode()
            headers = {"content-type": "application/json", **(headers or {})}
        return catalogs.match(method, httpx.URL(url), headers or {}, body)

    return raw
