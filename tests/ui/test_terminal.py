"""The real command in a real terminal."""

import os
import shlex
import signal
import sys
from pathlib import Path

import pytest

from anyruntime.store.runs import run_lock
from tests.support.home import COMMAND, eventually
from tests.support.tmux import Tmux

AGENT = Path(__file__).parents[2] / "examples" / "agent.py"


@pytest.fixture
def agent(home, server):
    server.routes["/todos"] = [{"id": 1, "title": "Renew it", "overdue": True}]
    return [*COMMAND, "run", AGENT, "--args", f'{{"url": "{server.url}"}}']


def test_the_example_writes_once_and_only_after_y(agent, server):
    with Tmux(agent) as terminal:
        for text in ("y approve", "▾ read the list", "○ GET", "Sending a reminder"):
            screen = terminal.wait_for(text)
        assert screen.splitlines()[1].strip() == "Sending a reminder about Renew it"
        assert "(1) waiting" in terminal.fact("pane_title")
        assert terminal.fact("window_bell_flag") == "1"
        assert not server.writes
        terminal.press("y")
        assert "◆ POST" in terminal.wait_for("✓ ok")
        terminal.press("q")
        assert "approved by you" in terminal.wait_for("exit=0")
        assert "waiting" not in terminal.fact("pane_title")
    assert [hit.json() for hit in server.writes] == [{"todo": 1, "text": "Renew it"}]


@pytest.mark.long
def test_a_reviewed_apply_ends_in_words_and_a_piped_one_in_json(home, agent, server):
    queued = home.json(*agent[len(COMMAND) :], "--on-ask", "queue")["traceRef"]
    with Tmux([*COMMAND, "apply", "last"]) as terminal:
        terminal.wait_for("y send 1")
        terminal.press("y")
        terminal.wait_for("✓ ok")
        terminal.press("q")
        screen = terminal.wait_for("exit=0")
    assert "approved by you" in screen and "traceRef" not in screen
    assert home.json("apply", queued, "--yes")["value"]["unsent"] == []
    assert len(server.writes) == 1


@pytest.mark.parametrize("how", ["q", "C-c", "SIGTERM", "closed"])
@pytest.mark.long
def test_every_way_out_parks_the_run_and_restores_the_terminal(home, agent, server, how):
    with Tmux(["sh", "-c", 'echo $$ > pid; exec "$@"', "sh", *agent]) as terminal:
        terminal.wait_for("y approve")
        pid = int((home.workspace / "pid").read_text())
        if how == "closed":
            terminal.close()
            eventually(lambda: not is_alive(pid))
        else:
            os.kill(pid, signal.SIGTERM) if how == "SIGTERM" else terminal.press(how)
            assert "anyconsole resume" in terminal.wait_for("exit=3")
            modes = [
                terminal.fact(name) for name in ("alternate_on", "mouse_any_flag", "cursor_flag")
            ]
            assert modes == ["0", "0", "1"]
    assert not run_lock(home.store, home.find().id).is_held()
    assert (home.find().status, len(home.pending()), server.writes) == ("parked", 1, [])


@pytest.mark.long
def test_another_layout_gets_a_hint_and_no_input_ends_the_console_but_its_ctrl_c(agent, server):
    with Tmux(agent) as terminal:
        terminal.wait_for("y approve")
        for odd in (b"\xe9", b"\x1b[99999999u", b"\x1b[1085::121;1:3u"):
            terminal.tmux("send-keys", "-H", *odd.hex(" ").split())
        terminal.press("н")
        terminal.wait_for("Switch your keyboard layout")
        terminal.press("-H", *b"\x1b[1089;5u".hex(" ").split())
        assert "anyconsole resume" in terminal.wait_for("exit=3")
    assert not server.writes


def is_alive(pid):
    stat = Path(f"/proc/{pid}/stat")
    return stat.exists() and " Z " not in stat.read_text()


@pytest.mark.long
def test_a_crash_report_shows_no_locals_and_leaves_the_hold_open(home, agent, server):
    crashing = home.write(
        "crashing.py",
        """
        import os
        from anyconsole.cli.main import main
        from anyconsole.ui.parts.trace_keys import TraceKeys

        def action_follow(self):
            token = os.environ["CANARY"]
            raise RuntimeError("a handler failed")

        TraceKeys.action_follow = action_follow
        main()
        """,
    )
    command = [sys.executable, crashing, *agent[len(COMMAND) :]]
    with Tmux(command, size=(120, 120), env={"CANARY": "tok-7d1e55"}) as terminal:
        terminal.wait_for("y approve")
        terminal.press("f")
        screen = " ".join(terminal.wait_for("exit=1").split())  # A long path wraps its line.
        assert "in action_follow" in screen and "RuntimeError: a handler failed" in screen
        assert "tok-7d1e55" not in screen
        assert terminal.fact("alternate_on") == "0"
    assert (home.find().status, len(home.pending()), server.writes) == ("parked", 1, [])


@pytest.mark.long
def test_the_users_editor_edits_the_payload(agent, server):
    with Tmux(agent, env={"EDITOR": "sed -i s/Renew/Replace/"}) as terminal:
        terminal.wait_for("y approve")
        terminal.press("e")
        terminal.wait_for("$EDITOR")
        terminal.press("C-o")
        terminal.wait_for("Edited")
        terminal.press("y")
        terminal.wait_for("✓ ok")
    assert server.writes[0].json()["text"] == "Replace it"


@pytest.mark.long
def test_ctrl_z_in_the_users_editor_suspends_between_transactions(agent, server):
    editor = """sh -c 'echo editing; read go; sed -i s/Renew/Replace/ "$0"'"""
    with Tmux(["bash", "--norc", "-i"], env={"EDITOR": editor}) as terminal:
        terminal.press(shlex.join(map(str, agent)), "Enter")
        for shown, keys in [
            ("y approve", ["e"]),
            ("$EDITOR", ["C-o"]),
            ("editing", ["C-z"]),
            ("Stopped", ['echo "by $?"; fg', "Enter"]),
            # Textual's own handler stops it at once, with SIGSTOP.
            (f"by {128 + signal.SIGTSTP}", ["Enter"]),
            ("Edited", ["y"]),
        ]:
            terminal.wait_for(shown, seconds=60)
            terminal.press(*keys)
        terminal.wait_for("✓ ok")
    assert server.writes[0].json()["text"] == "Replace it"


def test_a_programs_escape_sequences_never_reach_the_terminal(home):
    home.write("title.py", 'bao.status("\\x1b]2;owned\\x07")\nprint("\\x1b]2;owned\\x07")')
    with Tmux([*COMMAND, "run", "title.py"]) as terminal:
        assert r"\x1b]2;owned\x07" in terminal.wait_for("✓ ok")
        assert terminal.fact("pane_title") == "anyconsole"


def test_keys_typed_after_q_are_dropped(home):
    home.value("pass")
    with Tmux([*COMMAND, "open", "last"]) as terminal:
        terminal.wait_for("✓ ok")
        terminal.press("-l", "quit")
        assert "Traceback" not in terminal.wait_for("exit=0")


def test_a_crashed_run_opens_on_the_write_that_it_was_sending(home, agent, server):
    home.allow("http.post")
    server.routes["/reminders"] = server.stall
    process = home.start(*agent[len(COMMAND) :])
    eventually(lambda: server.writes)
    process.kill()
    process.wait()
    with Tmux([*COMMAND, "open", "last"]) as terminal:
        assert "R resumes" in terminal.wait_for("? may have happened: POST")
