import json

from anyruntime.store import runs

ASKS = "def main(): return [input('Name? '), input()]"
FILTERS = """
    import sys
    def main():
        first = sys.stdin.buffer.readline().hex()
        config.set("seen", True)
        return [first, list(sys.stdin)]
"""


def test_input_parks_until_a_line_is_sent(home):
    done = home.cli("run", home.write("agent.py", ASKS))
    assert done.returncode == 3 and "Name? " in done.stderr and "`send`" in done.stderr
    for text, status in (("Zoë", "parked"), ("", "ok")):
        runs.post_mail(home.store, home.find().no, {"kind": "inject", "text": text})
        assert (result := home.resume()).status == status
    assert result.value == home.replay().value == ["Zoë", ""]


def test_a_request_to_stop_is_the_end_of_the_input(home):
    home.run(ASKS)
    runs.post_mail(home.store, home.find().no, {"kind": "break", "hard": False})
    assert home.resume().error["type"] == "EOFError"


def test_what_is_piped_in_is_recorded_and_survives_a_park(home):
    process = home.start("run", home.write("agent.py", FILTERS), stdin=-1)
    process.stdin.buffer.write(b"\xff\na\n\nb")
    assert json.loads(process.communicate()[0])["status"] == "parked"
    home.allow("config.set")
    assert home.resume().value == home.replay().value == ["ff0a", ["a\n", "\n", "b"]]


def test_a_filter_with_nothing_piped_in_does_not_wait(home):
    assert home.value("import sys\ndef main(): return sys.stdin.read()") == ""
