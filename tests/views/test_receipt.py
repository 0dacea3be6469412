import json

from anyconsole.views.receipt import receipt
from anyruntime.client.traces import Trace
from tests.support import control
from tests.support.exports import run_varied
from tests.support.home import eventually
from tests.support.server import DROP, Reply
from tests.support.steps import rule


def entries(home, limit=20):
    return [(line.label, line.body) for line in receipt(Trace(home.store, home.find()), limit)]


def test_it_says_what_changed_and_who_allowed_it(home, server):
    run_varied(home, server)
    (_, approved), (_, edited), (label, refused) = entries(home)
    assert approved.endswith(f"POST {server.host}/send → 200 · approved by you")
    assert edited.endswith("edited and approved by you")
    assert label == "refused" and refused.endswith("denied by you: not today")
    home.replay()
    assert [label for label, _ in entries(home)] == ["changed", "served"]
    assert entries(home)[0][1] == "nothing"


def test_what_was_not_sent_and_what_waits(home, server):
    program = f"http.post('{server.url}/a')"
    home.run(program, dry_run=True)
    assert entries(home)[1] == ("not sent", f"#4 POST {server.host}/a · dry run")
    home.run(program, mock=home.run(program, control.approve).run_id)
    assert entries(home)[1] == ("not sent", f"#4 POST {server.host}/a · answered by a mock")
    home.run(program)
    assert entries(home)[1] == ("waiting", f"POST {server.host}/a · {home.pending()[0].id}")


def test_the_limit_never_hides_an_uncertain_write(home, server):
    home.allow("http.post")
    server.routes["/lost"] = DROP
    home.run(f"""
        for n, path in enumerate(["/ok"] * 5 + ["/lost"] * 3):
            try:
                http.post("{server.url}" + path, json=n)
            except EffectError:
                pass
    """)
    found = entries(home, limit=2)
    assert [label for label, _ in found] == ["changed", "changed", "", *["unknown"] * 3]
    assert found[2][1] == "and 3 more"


def test_show_marks_assumptions_and_getters_that_write(home, server):
    source = f"""
        @span(kind="getter")
        def peek():
            http.post("{server.url}")
        print("two\\nlines \\x1b[2J")
        peek()
        now()
    """
    home.run(source, dry_run=True)
    tree, summary = home.cli("trace", "show", "last", "--all").stdout.split("\n\n")
    lines = tree.split("\n")[1:]
    assert len(lines) == len(home.records()) and "\x1b" not in tree
    assert "a getter that writes" in lines[4] and "not sent" in summary
    assert [line.split()[0] for line in lines if "made-up answer" in line] == ["#6"]
    assert home.json("trace", "show", "last", "--json") == home.records()
    assert home.json("trace", "show", "last", "--seq", 6) == home.records()[5]
    assert home.cli("trace", "show", "last", "--seq", 99).returncode == 2


def test_follow_prints_until_the_run_ends(home, server):
    path = home.write("agent.py", f"http.post('{server.url}'); print('after')")
    home.start("run", path, "--on-ask", "wait")
    (hold,) = eventually(home.pending)
    follower = home.start("trace", "follow", "last", "--json")
    seen = [follower.stdout.readline()]
    control.approve(home.store, hold)
    seen += follower.stdout.readlines()
    assert list(map(json.loads, seen)) == home.records() and follower.wait() == 0


def test_a_closed_pipe_ends_quietly(home):
    home.run("for n in range(3000): print(n, 'x' * 100)")
    for command in ("show", "follow", "export"):
        process = home.start("trace", command, "last")
        process.stdout.readline()
        process.stdout.close()
        assert (process.wait(), process.stderr.read()) == (0, "")


def test_a_write_that_the_server_did_not_accept_is_no_change(home, server):
    home.allow("http.post")
    server.routes.update({f"/{code}": Reply(status=code) for code in (403, 503)})
    home.run(f"for code in (403, 503): http.post(f'{server.url}/{{code}}')")
    assert [(label, "/403" in text) for label, text in entries(home)] == [
        ("failed", True),
        ("unknown", False),
    ]


def test_a_listing_tells_runs_that_sent_nothing(home, server):
    program = f"http.post('{server.url}')"
    home.run(program, mock=home.run(program, dry_run=True).run_id)
    home.replay()
    titles = [line.split("  ")[-1].strip() for line in home.cli("trace", "ls").stdout.splitlines()]
    assert titles[1:] == ["replay · mocked", "mocked", "dry run"]


def test_the_bad_call_before_an_error_is_named(home, server):
    server.routes["/private"] = Reply({"message": "no"}, 401)
    home.policy(rule("http.get", "deny", 'path = { eq = "/denied" }'))

    def notes(source):
        assert home.run(source.replace("URL", server.url)).status == "error"
        return [body for label, body in entries(home) if label == "note"]

    [note] = notes("[issue['labels'] for issue in http.get('URL/private').json()]")
    assert note.startswith("the error came after #") and note.endswith("/private → 401")
    [note] = notes("try:\n    http.get('URL/denied')\nexcept EffectError:\n    print(1)\n1 / 0")
    assert "/denied → policy_denied: http.get is denied by" in note
    assert notes("http.get('URL/denied')") == []
    assert notes("http.get('URL/private')\nhttp.get('URL/fine')\n1 / 0") == []
    assert notes("import missing") == []
