"""What a library sees of a refusal, and what becomes of its retries."""

import gzip
import socket
from contextlib import ExitStack, suppress

import pytest

from tests.support.packages import PURE, SDKS
from tests.support.server import DROP, Reply, Server
from tests.support.steps import deny, paths, program, rule
from tests.support.tls import tls_context


def test_a_refusal_is_one_403_with_its_reason(home, server):
    body = """
        import httpx, requests, urllib.request
        from github import Github
        from slack_sdk import WebClient
        github = Github(base_url=U, lazy=True).get_repo("a/b")
        said = []
        for send in (
            lambda: urllib.request.urlopen(U, b"x"),
            lambda: requests.post(U).raise_for_status(),
            lambda: httpx.post(U).raise_for_status(),
            lambda: github.create_issue("é"),
            lambda: WebClient("t", base_url=U).chat_postMessage(channel="C", text="é"),
        ):
            try:
                send()
            except Exception as error:
                said.append(str(error))
        return said
    """
    said = home.value(program(body, U=server.url), deny, packages=PURE)
    assert ["approval_denied" in text for text in said] == [True] * 5
    assert (len(home.person.asked), server.hits) == (5, [])


@pytest.mark.parametrize("failure", [DROP, Reply("busy", 502)])
def test_a_retry_of_an_upload_asks_though_its_boundary_is_new(home, server, failure):
    home.allow("http.post")
    server.routes["/"] = failure
    body = """
        import contextlib, requests
        for _ in range(2):
            with contextlib.suppress(requests.ConnectionError):
                requests.post(U, files={"f": b"\\xff"})
    """
    assert home.run(program(body, U=server.url), packages=PURE).status == "parked"
    assert len(server.hits) == 1
    assert "may have happened" in home.pending()[0].question.note


def test_https_and_what_cannot_be_honoured(home, server):
    body = """
        import httpx, requests, urllib.request
        def said(send, *args, **options):
            try:
                return send(*args, **options).status_code
            except Exception as error:
                return str(error)
        secure = "https://service.invalid/"
        return [
            said(requests.post, secure),
            said(httpx.post, secure),
            said(urllib.request.urlopen, secure, b""),
            said(requests.get, U, proxies={"http": U}),
            said(httpx.get, U, proxy=U),
            said(httpx.Client(transport=httpx.HTTPTransport(uds="none")).get, U),
            said(httpx.Client, cert="none.pem"),
            said(requests.request, "PROPFIND", U),
        ]
    """
    said = home.value(program(body, U=server.url), deny, packages=PURE)
    reasons = ["403"] * 3 + ["HTTPS_PROXY"] * 2 + ["no sockets", "client cert", "send PROPFIND"]
    assert [text for text, why in zip(said, reasons, strict=True) if why not in str(text)] == []
    assert {hold.question.input["url"] for hold in home.person.asked} == {
        "https://service.invalid/"
    }
    assert not server.hits


@pytest.fixture
def bad_addresses(server, tmp_path):
    """One for each way in which a request gets no response."""
    with ExitStack() as stack:
        refusing, full = (stack.enter_context(socket.socket()) for _ in range(2))
        for each in (refusing, full):
            each.bind(("127.0.0.1", 0))
        # Once its backlog is full, a listener lets a connection time out.
        full.listen(0)
        with suppress(TimeoutError):
            while True:
                stack.enter_context(socket.create_connection(full.getsockname(), 0.1))
        listener = socket.create_server(("127.0.0.1", 0))
        secure = tls_context(tmp_path / "unknown.pem").wrap_socket(listener, server_side=True)
        untrusted = stack.enter_context(Server(secure))
        server.routes |= {"/stall": server.stall, "/drop": DROP}
        yield [
            *(f"http://127.0.0.1:{each.getsockname()[1]}/" for each in (refusing, full)),
            f"https://{untrusted.host}/",
            *(f"{server.url}/{path}" for path in ("stall", "drop")),
        ]


@pytest.mark.long
def test_each_library_raises_its_own_class_for_each_failure(home, bad_addresses):
    body = """
        import aiohttp, asyncio, httpx, requests, urllib.request
        async def with_aiohttp(url):
            timeout = aiohttp.ClientTimeout(sock_connect=0.1, sock_read=0.2)
            async with aiohttp.ClientSession(timeout=timeout) as session:
                await session.get(url)
        def raised(send, url):
            try:
                send(url)
            except Exception as error:
                return type(getattr(error, "reason", error)).__name__
        sends = (
            lambda url: requests.get(url, timeout=(0.1, 0.2)),
            lambda url: httpx.get(url, timeout=httpx.Timeout(0.2, connect=0.1)),
            lambda url: urllib.request.urlopen(url, timeout=0.2),
            lambda url: asyncio.run(with_aiohttp(url)),
        )
        return [" ".join(raised(send, url) for url in URLS) for send in sends]
    """
    assert home.value(program(body, URLS=bad_addresses), packages=PURE) == [
        "ConnectionError ConnectTimeout SSLError ReadTimeout ConnectionError",
        "ConnectError ConnectTimeout ConnectError ReadTimeout RemoteProtocolError",
        "ConnectionRefusedError TimeoutError SSLCertVerificationError "
        "TimeoutError RemoteDisconnected",
        "ClientConnectorError ConnectionTimeoutError ClientConnectorCertificateError "
        "SocketTimeoutError ServerDisconnectedError",
    ]
    assert home.effects("http.")[1]["input"]["timeout"] == {"idle": 0.2, "connect": 0.1}
    assert home.replay().status == "ok"


def test_a_failure_to_connect_is_retried_as_one_and_asks_nobody(home, bad_addresses):
    home.allow("http.post")
    body = """
        import requests, urllib3
        session, retry = requests.Session(), urllib3.Retry(connect=3, read=0)
        session.mount("http://", requests.adapters.HTTPAdapter(max_retries=retry))
        try:
            session.post(U)
        except requests.ConnectionError as error:
            return type(error.args[0].reason).__name__
    """
    assert home.value(program(body, U=bad_addresses[0]), packages=PURE) == "NewConnectionError"
    assert len(home.effects("http.post")) == 4


def test_httplib2_reads_and_is_refused_like_the_others(home, server):
    body = """
        import httplib2
        client = httplib2.Http(timeout=5)
        pages = [client.request(U)[1].decode() for _ in range(2)]
        return pages, client.request("https://service.invalid/", "POST", "x")[0].status
    """
    value = home.value(program(body, U=server.url), deny, packages=["httplib2"])
    assert value == [['{"ok": true}'] * 2, 403]
    assert home.person.asked[0].question.input["url"] == "https://service.invalid/"


@pytest.mark.long
def test_an_sdk_neither_repeats_a_refusal_nor_doubles_a_write(home, server):
    server.routes["/v1/files"] = DROP
    home.policy(rule("http.post", "allow", 'path = { eq = "/v1/files" }'))
    body = """
        import anthropic, openai
        claude = anthropic.Anthropic(base_url=U, api_key="k")
        gpt = openai.OpenAI(base_url=U + "/v1", api_key="k")
        said = []
        for send in (
            lambda: claude.messages.batches.cancel("b1"),
            lambda: gpt.batches.cancel("b1"),
            lambda: gpt.files.create(file=("a.bin", b"\\xff"), purpose="batch"),
        ):
            try:
                send()
            except (anthropic.PermissionDeniedError, openai.PermissionDeniedError) as error:
                said.append("approval_denied" in str(error))
        return said
    """
    assert home.value(program(body, U=server.url), deny, packages=SDKS) == [True] * 3
    assert (len(home.person.asked), paths(server.hits)) == (3, ["/v1/files"])


def test_a_gzip_file_arrives_as_it_is_stored_unless_it_holds_a_key(home, server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", key := "sk-0123456789-abcdef")
    packed, headers = gzip.compress(b"rows\n" * 99, mtime=1), {"Content-Encoding": "gzip"}
    server.routes["/a.gz"] = Reply(packed, headers=headers)
    server.routes["/key.gz"] = Reply(gzip.compress(key.encode()), headers=headers)
    body = """
        import httpx, requests, urllib.request
        raw = [urllib.request.urlopen(U + "/a.gz"), requests.get(U + "/a.gz", stream=True).raw]
        texts = [library.get(U + "/a.gz").text for library in (requests, httpx)]
        return [it.read().hex() for it in raw] + texts + [requests.get(U + "/key.gz").status_code]
    """
    value = home.value(program(body, U=server.url), packages=PURE)
    assert value == [packed.hex()] * 2 + ["rows\n" * 99] * 2 + [403]
