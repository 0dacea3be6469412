"""What the sandbox adds to a request, beside mitmdump; its start-up; and a download's memory."""

import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

import pytest

from benchmarks.measuring import (
    ANYCONSOLE,
    CHECKOUT,
    Bench,
    Line,
    at_most,
    duration,
    medians,
    output_of,
    peak_megabytes,
    timed,
    versus,
)
from tests.support.home import eventually
from tests.support.lab import Lab, open_lab
from tests.support.server import Reply

MITMDUMP = CHECKOUT / ".venv-mitmproxy/bin/mitmdump"
MITMDUMP_PORT = 8080
KEY = {"OPENAI_API_KEY": "a-key-so-that-the-scrubber-has-work"}

# For each line of its input, it prints the median seconds of that kind of HTTPS request.
CLIENT = """
import http.client, ssl, statistics, sys, time
context = ssl.create_default_context()

def connect():
    address = ("127.0.0.1", int(sys.argv[1])) if sys.argv[1:] else ("api.example.com", 443)
    client = http.client.HTTPSConnection(*address, context=context)
    if sys.argv[1:]:
        client.set_tunnel("api.example.com")
    return client

def seconds(client, method):
    started = time.perf_counter()
    client.request(method, "/", b"{}" if method == "POST" else None)
    response = client.getresponse()
    assert response.read() and response.status == 200
    return time.perf_counter() - started

for line in sys.stdin:
    kind, kept = line.strip(), connect()
    times = [seconds(connect(), "GET") if kind == "NEW" else seconds(kept, kind) for _ in range(50)]
    print(statistics.median(times), flush=True)
"""
KINDS = {"GET": "a read", "POST": "an allowed write", "NEW": "a read on a new connection"}


def measure(bench: Bench) -> Iterator[Line]:
    with pytest.MonkeyPatch.context() as patch, open_lab(patch) as lab:
        lab.env |= KEY
        yield from _requests(lab)
        small, large = (_peak_for_download(lab, megabytes) for megabytes in (50, 500))
    result = f"{large:.0f} MB against {small:.0f} MB"
    yield at_most(1.05, large / small, "Peak memory of a 500 MB download, over a 50 MB one", result)
    with bench.home() as home:
        caged = [ANYCONSOLE, "run", home.write("one.py", "print(1)")]
        took = medians(
            7,
            sandbox=partial(timed, partial(output_of, ANYCONSOLE, "wrap", "--", "true")),
            cage=partial(timed, partial(output_of, *caged)),
        )
    ratio, result = took["sandbox"] / took["cage"], versus(took["sandbox"], took["cage"])
    yield at_most(2, ratio, "`wrap -- true`, over a one-line run in the cage", result)


def _requests(lab: Lab) -> Iterator[Line]:
    lab.allow("http.post")
    client = [sys.executable, "-c", CLIENT]
    with ExitStack() as stack:
        trust = {"SSL_CERT_FILE": stack.enter_context(_mitmdump(lab))}
        lines = {
            "direct": lab.line(*client),
            "ours": lab.line(ANYCONSOLE, "wrap", "--", *client),
            "theirs": lab.line(*client, MITMDUMP_PORT, env=trust),
        }
        ways = {name: stack.enter_context(_client(line)) for name, line in lines.items()}
        for kind, words in KINDS.items():
            took = medians(9, **{name: partial(way, kind) for name, way in ways.items()})
            ours, theirs = (took[name] - took["direct"] for name in ("ours", "theirs"))
            if kind == "GET":
                yield Line("An HTTPS request on loopback, with no proxy", duration(took["direct"]))
            measure = f"What is added to {words}, over mitmdump"
            yield at_most(1, ours / theirs, measure, versus(ours, theirs))
    assert len(lab.effects("http.")) == len(KINDS) * 9 * 50


@contextmanager
def _client(line: list[str]) -> Iterator[Callable[[str], float]]:
    def median_of(kind: str) -> float:
        print(kind, file=process.stdin, flush=True)
        return float(process.stdout.readline())

    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(line, text=True, **pipes) as process:
        yield median_of


@contextmanager
def _mitmdump(lab: Lab) -> Iterator[Path]:
    """Gives the certificate that its clients are to trust."""
    options = ["--quiet", "--listen-host=127.0.0.1", f"--listen-port={MITMDUMP_PORT}"]
    options += ["--set", f"ssl_verify_upstream_trusted_ca={lab.certificate}"]
    with subprocess.Popen(lab.line(MITMDUMP, *options)) as process:
        try:
            asking = ("curl", "-x", f"127.0.0.1:{MITMDUMP_PORT}", "http://api.example.com/")
            eventually(lambda: lab.plain(*asking).returncode == 0)
            yield lab.user_home / ".mitmproxy/mitmproxy-ca-cert.pem"
        finally:
            process.kill()


def _peak_for_download(lab: Lab, megabytes: int) -> float:
    piece, headers = bytes(range(250)) * 4000, {"Content-Length": megabytes * 10**6}
    lab.server.routes["/file"] = Reply(iter([piece] * megabytes), headers=headers)
    script = "curl -sS https://api.example.com/file | wc -c; cat"
    process = lab.start("wrap", "--", "sh", "-c", script, stdin=subprocess.PIPE)
    assert int(process.stdout.readline()) == megabytes * 10**6
    peak = peak_megabytes(Path(f"/proc/{process.pid}/status").read_text())
    process.communicate()
    lab.forget(process)
    return peak
