"""What a library sees of a refusal, and what becomes of its retries."""

import pytest

from tests.support.packages import PURE, SDKS
from tests.support.server import DROP, Reply
from tests.support.steps import deny, paths, program, rule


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
