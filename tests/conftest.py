import os
import signal
from pathlib import Path

import pytest

from tests.support.home import Home
from tests.support.keyrings import gnome_keyring, memory_keyring, use_keyring
from tests.support.oidc import oidc, oidc_process
from tests.support.server import Server

__all__ = ["gnome_keyring", "memory_keyring", "oidc", "oidc_process", "use_keyring"]

# One interpreter serves every test, and outlives the session because it is slow to build.
CACHE = Path(__file__).parent.parent / ".interpreter_cache"
os.environ["ANYCONSOLE_CACHE"] = os.environ.get("ANYCONSOLE_TEST_CACHE", str(CACHE))
os.environ["PYTHON_KEYRING_BACKEND"] = "keyring.backends.fail.Keyring"
os.environ["BROWSER"] = "true"
for name in list(os.environ):
    if name.lower().endswith("_proxy") or name.endswith(("_API_KEY", "_TOKEN")):
        del os.environ[name]
for name in ("DBUS_SESSION_BUS_ADDRESS", "NO_COLOR", "VISUAL", "EDITOR"):
    os.environ.pop(name, None)
# Under `nohup` or a script's `&`, what the tests start would be deaf to the signals that they send.
for number in (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT):
    if signal.getsignal(number) == signal.SIG_IGN:
        signal.signal(number, lambda *_: None)


def pytest_configure(config):
    config.addinivalue_line("markers", "long: is slow, so only `make test-long` runs it")
    config.addinivalue_line("markers", "agents: runs real agents, so only `make test-agents` does")
    config.option.markexpr = config.option.markexpr or "not long and not agents"


def pytest_itemcollected(item):
    """`make test` tries a property on two seeds, and `make test-long` on the rest."""
    if hasattr(item, "callspec") and item.callspec.params.get("seed", 0) >= 2:
        item.add_marker(pytest.mark.long)


def pytest_xdist_auto_num_workers():
    """One more than there are cores, since many tests wait on a terminal or a timeout."""
    return len(os.sched_getaffinity(0)) + 1 if hasattr(os, "sched_getaffinity") else None


@pytest.fixture(scope="session")
def other_cache(tmp_path_factory):
    """The cache of another machine, which starts empty."""
    return tmp_path_factory.mktemp("other_cache")


@pytest.fixture(autouse=True)
def _own_home(tmp_path_factory, monkeypatch):
    """No test touches the real config or store, even one that forgets to ask for `home`."""
    monkeypatch.setenv("ANYCONSOLE_HOME", str(tmp_path_factory.mktemp("home")))


@pytest.fixture
def home(_own_home, tmp_path, monkeypatch):
    workspace = tmp_path / "workspace"
    workspace.mkdir()
    monkeypatch.chdir(workspace)
    with Home(workspace) as home:
        yield home


@pytest.fixture
def lab(monkeypatch):
    """A home like `home`, of an ordinary user, on a private network. See tests/support/lab.py."""
    from tests.support.lab import open_lab

    with open_lab(monkeypatch) as lab:
        yield lab


@pytest.fixture
def server():
    with Server() as server:
        yield server


@pytest.fixture
def other_server():
    with Server() as server:
        yield server
