"""What a library has encoded, a card decodes."""

from anyconsole.views.cards import describe_hold
from tests.support.packages import PURE
from tests.support.steps import deny, program


def test_json_forms_and_uploads_read_well_and_hide_nothing(home, server):
    body = """
        import requests
        as_json = {"Content-Type": "application/json"}
        requests.post(U, json={"title": "né"})
        requests.post(U, data=[("to", "a@b.c"), ("to", "d e"), ("text", "é\\n&")])
        files = {"picture": ("a.png", b"\\xff", "image/png"), "note": ("n.txt", "hi")}
        requests.post(U, data={"title": "é"}, files=files)
        requests.post(U, data='{"to": "them", "to": "me"}', headers=as_json)
        requests.post(U, data={"raw": b"\\xff"})
    """
    home.value(program(body, U=server.url), deny, packages=PURE)
    cards = [describe_hold(hold).lines for hold in home.person.asked]
    shown = [[(line.label, line.body) for line in card if line.tone != "faint"] for card in cards]
    assert [(card.pop(0)[0], card.pop(0)[0]) for card in shown] == [("undo", "POST")] * 5
    picture = shown[2].pop(1)[1]
    assert picture.startswith("picture (a.png, image/png): ‹1 ")
    assert shown == [
        [("json", 'title: "né"')],
        [("form", 'to: "a@b.c"'), ("", 'to: "d e"'), ("", "text: "), ("", "  é"), ("", "  &")],
        [("form", 'title: "é"'), ("", 'note (n.txt): "hi"')],
        [("body", '{"to": "them", "to": "me"}')],
        [("body", "raw=%FF")],
    ]
