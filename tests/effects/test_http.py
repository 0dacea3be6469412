import base64
import hashlib

import pytest

from anyruntime.effects.http.request import OutgoingRequest, Payload
from anyruntime.model.errors import EffectError
from tests.support.server import DROP, Reply
from tests.support.steps import approve, deny, program

CANARY = "canary-0123456789"


def test_every_verb_reaches_the_server_and_any_status_is_data(home, server):
    server.routes["/"] = Reply("teapot", 418)
    verbs = ["get", "head", "post", "put", "patch", "delete"]
    source = program("return [getattr(http, v)(U).status for v in V]", U=server.url, V=verbs)
    assert home.value(source, approve) == [418] * 6
    assert [hit.method.lower() for hit in server.hits] == verbs
    assert [r["meta"]["class"] for r in home.effects("http")] == ["read"] * 2 + ["mutate"] * 4


def test_params_append_in_key_order_and_may_repeat(home, server):
    body = """
        http.get(U + "/a?x=1&x=2#part", params={"z": "é &", "n": 3, "b": True, "l": [1]})
        return http.get(U + "/b", params=[("k", "2"), ("k", "1")]).url
    """
    assert home.value(program(body, U=server.url)) == server.url + "/b?k=2&k=1"
    assert server.hits[0].target == "/a?x=1&x=2&b=true&l=%5B1%5D&n=3&z=%C3%A9%20%26"


def test_headers_go_out_as_given_and_come_back_whole(home, server):
    repeated = [("Link", "a"), ("link", "b"), ("Set-Cookie", "a=1, x"), ("Set-Cookie", "b=2")]
    server.routes["/"] = Reply("", headers=repeated)
    body = """
        http.get(U)
        r = http.get(U, headers={"X-Name": "Zoë", "X-Number": 3, "Content-Length": "99"})
        return r.headers["LINK"], r.headers.get("Set-Cookie")
    """
    assert home.value(program(body, U=server.url)) == ["a, b", "a=1, x\nb=2"]
    sent = server.hits[1].headers
    assert sent["X-Name"].encode("latin-1").decode() == "Zoë"
    assert not {"x-number", "content-length", "cookie"} & {name.lower() for name in sent}


def test_each_header_is_decoded_alone_and_a_redirect_keeps_its_bytes(home, server):
    in_utf8 = "né.txt".encode().decode("latin-1")
    server.routes["/"] = Reply("", 302, {"Location": "/café"})
    server.routes["/caf%E9"] = Reply("", headers={"Content-Disposition": in_utf8, "X-Old": "é"})
    headers = home.value(program("return http.get(U).headers", U=server.url))
    assert (headers["content-disposition"], headers["x-old"]) == ("né.txt", "é")


def test_only_the_total_timeout_says_so(home, server):
    server.routes["/"] = server.stall
    body = "for timeout in 0.05, {'idle': 0.05}: attempt(http.get, U, timeout=timeout)"
    home.value(program(body, U=server.url))
    total, idle = (record["error"]["message"] for record in home.effects("http"))
    assert "exceeded the total timeout" in total
    assert idle == f"{server.host} timed out"


def test_a_stream_past_its_total_says_so(home, server):
    def drip():
        while not server.closing.wait(0.02):
            yield b"data: 1\n\n"

    server.routes["/"] = lambda hit: Reply(drip(), headers={"Content-Type": "text/event-stream"})
    body = "attempt(http.get, U, stream=True, timeout={'total': 0.2})"
    home.value(program(body, U=server.url))
    assert "exceeded the total timeout" in home.effects("http")[0]["error"]["message"]


def test_parts_cannot_say_other_than_the_card(home, server):
    body = """
        headers = {"Content-Type": "multipart/form-data; boundary=B"}
        send = lambda **part: http.post(U, headers=headers, parts=[part]).status
        return [
            attempt(send, head="A: b", body="x\\r\\n--B\\r\\nC: d"),
            attempt(send, head="A: b\\r\\n\\r\\nhidden", body="x"),
            attempt(http.post, U, parts=[{"head": "A: b", "body": "x"}]),
            attempt(send, head="A: b", body=blob.from_bytes(b"\\xff")),
        ]
    """
    assert home.value(program(body, U=server.url), approve) == [*["ValueError"] * 3, 200]
    assert [hit.body for hit in server.hits] == [b"--B\r\nA: b\r\n\r\n\xff\r\n--B--\r\n"]


def test_bodies(home, server):
    body = """
        picture = blob.from_bytes(b"\\xff\\x00", "image/png")
        http.post(U, json={"é": [1, 2**70, 0.1, None]}, body="json wins")
        http.post(U, body="é", headers={"content-type": "text/x"})
        http.post(U, body=picture)
        http.post(U, json={"plain": picture, "uri": [picture.ref("data-uri")]})
    """
    home.value(program(body, U=server.url), approve)
    as_json, text, raw, inlined = server.hits
    assert as_json.json() == {"é": [1, 2**70, 0.1, None]}
    assert (text.body, raw.body) == ("é".encode(), b"\xff\0")
    types = [hit.headers["Content-Type"] for hit in server.hits]
    assert types == ["application/json", "text/x", "image/png", "application/json"]
    assert inlined.json() == {"plain": "/wA=", "uri": ["data:image/png;base64,/wA="]}
    assert "/wA=" not in str(home.records())


SHIFT_JIS = '<meta charset="shift_jis">日本'
HTTP_EQUIV = '<meta http-equiv="Content-Type" content="text/html; charset=Shift_JIS">日本'
XML = '<?xml version="1.0" encoding="koi8-r"?><a>да</a>'


@pytest.mark.parametrize(
    ("mime", "content", "response", "expected"),
    [
        ("text/plain", "é".encode(), None, "é"),
        ("text/plain; charset=ISO-8859-1", b"\xe9", None, "é"),
        ('text/html; charset="shift_jis"', "日本".encode("shift_jis"), None, "日本"),
        ("application/json; charset=utf-16", '"é"'.encode("utf-16"), None, '"é"'),
        ("text/plain; charset=nonsense", "é".encode(), None, "é"),
        ("text/plain; charset=hex", b"abc", None, "abc"),
        ("text/plain; charset=utf-7", b"+2AA-", None, "+2AA-"),
        ("text/html", SHIFT_JIS.encode("shift_jis"), None, SHIFT_JIS),
        ("text/html", HTTP_EQUIV.encode("shift_jis"), None, HTTP_EQUIV),
        ("text/html; charset=utf-8", SHIFT_JIS.encode(), None, SHIFT_JIS),
        ("application/xml", XML.encode("koi8-r"), None, XML),
        ("application/json", '"<meta charset=gbk>é"'.encode(), None, '"<meta charset=gbk>é"'),
        ("application/json", '"\ufffd"'.encode(), None, '"\ufffd"'),
        ("text/csv", "né,b".encode("utf-16"), None, "né,b"),
        ("text/csv", "né,b".encode("utf-8-sig"), None, "né,b"),
        ("text/csv; charset=latin-1", "né,b".encode("utf-8-sig"), None, "né,b"),
        ("text/plain; charset=iso-8859-1", "“5 €”".encode("cp1252"), None, "“5 €”"),
        ("text/plain", b"a\xff", None, "a\ufffd"),
        ("application/ld+json", b"{}", None, "{}"),
        (None, b"bare", None, "bare"),
        ("image/png", b"a\xff", "text", "a\ufffd"),
        (None, b"\xff", None, ["application/octet-stream", "/w=="]),
        ("application/json", b"\xff", None, ["application/json", "/w=="]),
        ("image/png", b"abc", None, ["image/png", "YWJj"]),
        ("text/plain", b"abc", "blob", ["text/plain", "YWJj"]),
    ],
)
def test_the_host_decides_between_text_and_blob(home, server, mime, content, response, expected):
    server.routes["/"] = Reply(content, headers={"Content-Type": mime})
    body = """
        import base64
        r = http.get(U, response=R)
        return r.text if r.blob is None else (r.blob.mime, base64.b64encode(bytes(r.blob)).decode())
    """
    assert home.value(program(body, U=server.url, R=response)) == expected


def test_a_stream_is_one_record_of_raw_text(home, server):
    server.routes["/"] = Reply(iter([b"data: \xc3", b"\xa9\n\n", b"data: 2\n\n"]))
    source = program("return http.get(U, stream=True).text", U=server.url)
    assert home.value(source) == "data: é\n\ndata: 2\n\n"
    assert server.hits[0].headers["Accept"] == "text/event-stream"
    assert len(home.effects("http")) == 1


def test_bad_options_are_refused_before_anyone_is_asked(home, server):
    missing = {"__blob": "sha256:" + "0" * 64, "bytes": 1, "mime": "a/b"}
    cases = [
        ({"url": "not a url"}, "URLError"),
        ({"url": server.url.replace("http", "ftp")}, "URLError"),
        ({"url": server.url + "/\n"}, "URLError"),
        ({"timeout": 0}, "ValueError"),
        ({"timeout": {"idle": 86401}}, "ValueError"),
        ({"timeout": "5"}, "TypeError"),
        ({"headers": {"X": "a\r\nY: b"}}, "ValueError"),
        ({"headers": {"X Y": "a"}}, "ValueError"),
        ({"headers": {"Host": "other.invalid"}}, "ValueError"),
        ({"body": {"a": 1}}, "TypeError"),
        ({"data": {"a": 1}}, "TypeError"),
        ({"response": "yaml"}, "TypeError"),
        ({"body": missing}, "blob_missing"),
        ({"json": [missing]}, "blob_missing"),
    ]
    body = "return [attempt(effect, 'http.post', {'url': U, **options}) for options, _ in C]"
    assert home.value(program(body, U=server.url, C=cases), deny) == [kind for _, kind in cases]
    assert not server.hits and not home.person.asked


@pytest.mark.parametrize("port", [0, 65536])
def test_a_port_that_cannot_be_dialled_is_refused(port):
    with pytest.raises(EffectError, match="bad URL"):
        OutgoingRequest("GET", Payload(f"http://127.0.0.1:{port}/"))


def test_literal_secrets_are_sent_but_never_stored(home, server):
    server.routes["/"] = lambda hit: Reply(str(hit.headers), headers={"Echo": CANARY})
    body = """
        secret = "-".join(["canary", "0123456789"])
        sent = [{"Authorization": "Bearer " + secret}, {"X-API-Key": secret}, {"cookie": secret}]
        replies = [http.post(U, headers=headers) for headers in sent]
        replies.append(http.post(U.replace("//", f"//me:{secret}@")))
        return [(r.text, r.headers["echo"], r.url) for r in replies]
    """
    assert CANARY not in str(home.value(program(body, U=server.url), approve))
    assert server.hits[0].headers["Authorization"] == f"Bearer {CANARY}"
    basic = base64.b64encode(f"me:{CANARY}".encode()).decode()
    assert server.hits[3].headers["Authorization"] == f"Basic {basic}"
    assert CANARY.encode() not in home.stored_bytes()
    assert not any(secret in str(home.records()) for secret in (CANARY, basic))
    assert home.replay().status == "ok"


@pytest.mark.parametrize("timeout", [0.2, {"idle": 0.2}, None])
def test_a_write_without_an_answer_is_uncertain_and_its_retry_asks(home, server, timeout):
    server.routes["/"] = server.stall if timeout else DROP
    home.allow("http.post")
    body = "return attempt(http.post, U, json=1, timeout=T), attempt(http.post, U, json=1)"
    value = home.value(program(body, U=server.url, T=timeout), deny)
    assert value == ["URLError", "approval_denied"]
    first = home.effects("http")[0]
    assert first["meta"]["uncertain"]
    assert f"#{first['seq']}" in home.person.asked[0].question.note
    assert len(server.hits) <= 1


def test_a_trickle_cannot_outlast_the_total_timeout(home, server):
    def trickle():
        while not server.closing.wait(0.01):
            yield b"."

    server.routes["/"] = Reply(trickle())
    source = program("return attempt(http.get, U, timeout={'total': 0.3})", U=server.url)
    assert home.value(source) == "URLError"
    assert "uncertain" not in home.effects("http")[0]["meta"]


def test_a_large_blob_goes_back_out_whole(home, server):
    content = bytes(range(256)) * (33 * 4096)
    server.routes["/down"] = content
    body = "b = http.get(U + '/down').blob; http.put(U + '/up', body=b); return b.sha256"
    value = home.value(program(body, U=server.url), approve)
    assert value == "sha256:" + hashlib.sha256(content).hexdigest()
    assert server.writes[0].body == content


MAIL = """
    import base64, email.message, email.utils
    def made(subject):
        mail = email.message.EmailMessage()
        mail["Subject"], mail["Message-ID"] = subject, email.utils.make_msgid(domain="a.example")
        mail.set_content("Hello")
        mail.add_attachment(b"%PDF", maintype="application", subtype="pdf")
        return {"json": {"raw": base64.urlsafe_b64encode(mail.as_bytes()).decode()}}
"""
SIGNED = """
    import uuid
    def made(subject):
        fresh = uuid.uuid4().hex
        return {"params": {"s": subject, "oauth_nonce": fresh, "timestamp": fresh}}
"""


@pytest.mark.parametrize("making", [MAIL, SIGNED])
def test_a_retry_asks_though_it_was_made_anew(home, server, making):
    server.routes["/"] = Reply("", 502)
    home.allow("http.post")
    body = making + "    return [attempt(lambda: http.post(U, **made(it)).status) for it in 'aab']"
    assert home.value(program(body, U=server.url), deny) == [502, "approval_denied", 502]


def test_only_a_cookie_that_may_be_a_login_is_taken_out_of_a_page(home, server):
    server.routes["/"] = lambda hit: hit.headers["Cookie"]
    body = "return http.get(U, headers={'Cookie': 'a=1; sid=483920174; theme=dark'}).text"
    assert home.value(program(body, U=server.url)) == "a=1; ***; theme=dark"
