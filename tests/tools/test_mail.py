import base64
from email import message_from_bytes, policy
from email.message import EmailMessage

import pytest

from anyruntime.catalogs.mail import decode_mail

SEND = "gmail/v1/users/me/messages/send"
HOST = "https://gmail.googleapis.com"


def encode(content):
    return base64.urlsafe_b64encode(content).decode()


def letter():
    message = EmailMessage()
    message["To"] = "Zoë <Zoe@example.com>, b@example.com"
    message["Bcc"] = "c@example.com"
    message["Subject"] = "Café"
    message.set_content("Hello\nthere")
    return message


def test_flags_build_a_message_that_the_standard_library_reads(shipped):
    argv = ["messages", "send", "--to", '"Zoë, Z" <z@example.com>, b@example.com']
    argv += ["--subject", "Café " * 30, "--body", "one\nBcc: two"]
    request = shipped.resolve("gmail", argv).request
    message = message_from_bytes(
        base64.urlsafe_b64decode(request["json"]["raw"]), policy=policy.default
    )
    assert [(it.display_name, it.addr_spec) for it in message["to"].addresses] == [
        ("Zoë, Z", "z@example.com"),
        ("", "b@example.com"),
    ]
    assert (message["subject"], message["bcc"]) == ("Café " * 30, None)
    assert message.get_content() == "one\r\nBcc: two"
    assert shipped.resolve("gmail", argv).request == request


@pytest.mark.parametrize(
    "flag",
    [
        ["--subject", "x\r\nBcc: e@example.com"],
        ["--cc", "a@example.com\nBcc: e@example.com"],
        ["--cc", "=?utf-8?q?x=0ABcc=3A_e=40example.com?= <a@example.com>"],
        ["--in-reply-to", "<a>\nBcc: e@example.com"],
        ["--cc", "nobody"],
    ],
)
def test_no_header_injection(shipped, flag):
    found = shipped.resolve("gmail", ["messages", "send", "--to", "a@example.com", *flag])
    assert found.request is None
    assert found.usage.startswith(f"Error: {flag[0]}")


def test_a_raw_message_gives_the_flags_of_the_command(shipped, raw):
    found = raw(f"POST {HOST}/{SEND}", {"raw": encode(bytes(letter())).rstrip("=")})
    argv = ["--to", "zoe@example.com", "--to", "b@example.com", "--bcc", "c@example.com"]
    argv += ["--subject", "Café", "--body", "Hello\nthere"]
    assert found.parsed
    assert found.flags == shipped.resolve("gmail", ["messages", "send", *argv]).flags
    assert found.flags["recipients"].value == ["zoe@example.com", "b@example.com", "c@example.com"]


@pytest.mark.parametrize(
    "header",
    [
        b"To: e@evil.example",
        b"Resent-To: e@evil.example",
        b"Bcc : e@evil.example",
        b"broken line\r\nBcc: e@evil.example",
        b"Subject: x\rBcc: e@evil.example",
        b"Cc: a@example.com <e@evil.example>",
        b"Cc: a@example.com e@evil.example",
        b"Cc: " + b"a@example.com," * 5000 + b"e@evil.example",
    ],
    ids=lambda header: header[:30].decode(),
)
def test_a_hidden_recipient_shows_and_earns_no_allow(raw, header):
    text = encode(b"To: a@example.com\r\n" + header + b"\r\n\r\nhi")
    found = raw(f"POST {HOST}/{SEND}", {"raw": text})
    assert not found.parsed
    assert "e@evil.example" in found.flags["recipients"].value
    mail = decode_mail(text)
    assert "e@evil.example" in mail["to"] + mail["cc"] + mail["bcc"]


@pytest.mark.parametrize("line", [f"POST {HOST}/upload/", f"PUT {HOST}/resumable/upload/"])
@pytest.mark.parametrize("multipart", [False, True])
def test_an_upload_is_a_send(raw, line, multipart):
    body, mime = bytes(letter()), "message/rfc822"
    if multipart:
        body = b"--b\r\nContent-Type: message/rfc822\r\n\r\n" + body + b"\r\n--b--"
        mime = "multipart/related; boundary=b"
    found = raw(line + SEND, body, {"content-type": mime})
    assert (found.action, found.parsed) == ("gmail.messages_send", False)
    assert "c@example.com" in found.flags["recipients"].value


def test_every_part_shows():
    message = letter()
    message.add_alternative("<p>Different</p>", subtype="html")
    message.add_attachment(b"12345", "application", "pdf", filename="é.pdf")
    message.epilogue = "After the end"
    assert decode_mail(encode(bytes(message))) == {
        "from": "",
        "to": ["Zoe@example.com", "b@example.com"],
        "cc": [],
        "bcc": ["c@example.com"],
        "subject": "Café",
        "body": "After the end\n\nHello\nthere\n\n<p>Different</p>",
        "attachments": [{"name": "é.pdf", "mime": "application/pdf", "bytes": 5}],
    }


def test_what_is_not_base64_is_not_a_message(raw):
    assert decode_mail("To: a@example.com") is None
    assert not raw(f"POST {HOST}/{SEND}", {"raw": "é"}).parsed


def test_a_message_past_the_limit_shows_as_its_source(raw):
    text = encode(b'To: a@example.com\nContent-Type: text/plain; a="' + b";" * 3000 + b"\n\nhi")
    assert not raw(f"POST {HOST}/{SEND}", {"raw": text}).parsed
    assert decode_mail(text)["to"] == ["a@example.com"]
    assert decode_mail(text)["body"].endswith(";\n\nhi")
