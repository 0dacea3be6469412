import os
from dataclasses import replace

import pytest

from tests.cage.scripted import interpreter
from tests.support.packages import Wheelhouse


@pytest.fixture
def no_index(home, tmp_path, monkeypatch):
    """A package cache of the test's own, and none of this machine's index settings."""
    cache = tmp_path / "cache"
    cache.mkdir()
    (cache / interpreter().path.name).symlink_to(interpreter().path)
    home.places = replace(home.places, cache=cache)
    for name in list(os.environ):
        if name.startswith(("PIP_", "UV_")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("ANYCONSOLE_CACHE", str(cache))
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "settings"))
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("UV_CACHE_DIR", str(tmp_path / "uv"))


@pytest.fixture
def wheels(no_index, tmp_path, monkeypatch):
    """The only place where packages are found."""
    house = Wheelhouse(tmp_path / "wheels")
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(house.folder))
    return house
