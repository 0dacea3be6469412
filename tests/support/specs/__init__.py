"""Providers' own API descriptions, which `make services` installs."""

import os
from pathlib import Path

import pytest


def installed(path):
    if not path.exists():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"no {path.name}: run make services")
    return path


def github():
    package = Path(__file__).parent / "node_modules/@octokit/openapi"
    return installed(package / "generated/api.github.com.json")
