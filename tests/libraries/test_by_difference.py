"""A script does the same under us as under plain Python, though parked at each write."""

import hashlib
import os
import re
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from anyruntime.posix.locks import FileLock
from anyruntime.store import runs
from tests.support.packages import PURE, SDKS, replay_elsewhere
from tests.support.steps import approve

SCRIPTS = Path(__file__).parent / "scripts"
# Each with its packages, its number of writes, and its number of priced model calls.
CASES = {
    "stdlib": ([], 2, 0),
    "requests": (PURE, 3, 0),
    "httpx": (PURE, 3, 0),
    "services": (PURE, 2, 0),
    "openai": (SDKS, 1, 6),
    "anthropic": (SDKS, 1, 2),
    "agents": (SDKS, 2, 2),
    "pydantic_ai": (SDKS, 1, 2),
}
# What a library says of the machine and the Python that it runs on.
ABOUT_THE_MACHINE = re.compile(r"x-stainless-(arch|os|runtime-version)$")
VERSIONS = re.compile(r"(Python(-urllib)?|Linux|wasi|WASI|Darwin)/\S+", re.IGNORECASE)


@pytest.fixture
def closed_port():
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{unheard.getsockname()[1]}/"


def native_packages(lock):
    """A folder with the lock's packages, as plain Python has them."""
    # Only these name their versions on the wire. Others of the lock may need a newer Python.
    versions = {release["name"]: release["version"] for release in lock["releases"]}
    named = [re.match(r"[\w-]+", each)[0].lower().replace("_", "-") for each in lock["requested"]]
    pins = [*lock["requested"], *(f"{name}=={versions[name]}" for name in named)]
    # Not in our cache, all of which is searched whenever a program opens a hard link.
    cache = Path(os.environ["ANYCONSOLE_CACHE"]).with_name(".venv-plain")
    cache.mkdir(exist_ok=True)
    folder = cache / f"plain-{hashlib.sha256(f'{sys.version} {pins}'.encode()).hexdigest()[:16]}"
    with FileLock(cache / "plain.lock"):
        if not (folder / "whole").exists():
            install = [sys.executable, "-m", "pip", "install", "--quiet", "--no-compile"]
            subprocess.run([*install, "--upgrade", "--target", folder, *pins], check=True)
            (folder / "whole").touch()
    return folder


def on_the_wire(hit):
    headers = {
        name: VERSIONS.sub("VERSION", value)
        for name, value in hit.headers.items()
        if not ABOUT_THE_MACHINE.match(name.lower())
    }
    # Python 3.14 has zstd where it has not been left out, and brotli may be installed.
    headers = {name: re.sub(", (br|zstd)", "", value) for name, value in headers.items()}
    body = hit.body
    if boundary := hit.headers.get_boundary():
        headers["Content-Type"] = headers["Content-Type"].replace(boundary, "BOUNDARY")
        body = body.replace(boundary.encode(), b"BOUNDARY")
    if hit.path == "/v1/traces/ingest":  # It is made of ids and times.
        body = [item["object"] for item in hit.json()["data"]]
        del headers["Content-Length"]
    return hit.method, hit.target, headers, body


def taken_from(server):
    """Requests that were gathered may arrive in any order, but writes have one."""
    hits, server.hits = server.hits, []
    reads = sorted((hit for hit in hits if hit.method in ("GET", "HEAD")), key=lambda h: h.target)
    return [on_the_wire(hit) for hit in (*reads, *(hit for hit in hits if hit not in reads))]


def compare(home, service, closed_port, name):
    packages, writes, model_calls = CASES[name]
    script, argv = SCRIPTS / f"with_{name}.py", [service.url, closed_port]
    result, parked = home.run(script.read_text(), argv=argv, packages=packages), 0
    while result.status == "parked":
        parked += 1
        (hold,) = home.pending()
        approve(home.store, hold)
        result = home.resume()
    assert result.status == "ok", result.error
    ours, records = taken_from(service), home.records()
    printed = [record["text"] for record in records if record["kind"] == "print"]
    costs = [r["meta"]["usage"]["costUsd"] for r in records if "usage" in r.get("meta", ())]
    assert (parked, len(costs), all(costs)) == (writes, model_calls, True)

    lock = runs.header_of(home.store, home.find())["run"].get("packages")
    environment = {"PYTHONUTF8": "1", "PYTHONPATH": str(native_packages(lock)) if lock else ""}
    plain = subprocess.run(
        [sys.executable, "-S", script, *argv], env=environment, capture_output=True, text=True
    )
    assert plain.returncode == 0, plain.stderr
    assert printed == plain.stdout.splitlines()
    assert ours == taken_from(service)


@pytest.mark.parametrize("name", [name for name in CASES if CASES[name][0] is not SDKS])
@pytest.mark.long
def test_a_script_on_an_http_library(home, service, closed_port, name):
    compare(home, service, closed_port, name)
    assert home.replay().status == "ok"
    assert not service.hits


@pytest.mark.long
@pytest.mark.parametrize("name", CASES)
def test_any_script_and_its_replay_on_another_interpreter(
    home, service, closed_port, other_cache, name
):
    compare(home, service, closed_port, name)
    replayed = replay_elsewhere(home, other_cache)
    assert replayed.status == "ok", replayed.error
    assert not service.hits
