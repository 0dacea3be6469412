"""Leaving or stopping a run does not leave a write of unknown outcome."""

import signal
import threading

import pytest

from anyconsole.ui.keys import Keymap
from anyruntime import stop
from tests.support.console import console
from tests.support.home import COMMAND, eventually
from tests.support.tmux import Tmux


@pytest.fixture
def flowing(home, server):
    """A program of three allowed writes. The second is answered only once `answer` is set."""
    home.allow("http.post")
    server.answer = threading.Event()
    server.routes["/2"] = lambda hit: server.answer.wait(60) and {}
    yield f"for n in (1, 2, 3):\n    http.post(f'{server.url}/{{n}}')"
    server.answer.set()


def outcomes(home):
    return [write["outcome"] for write in home.json("writes", "--json")]


def check_stopped_between_writes(home, server):
    assert home.find().status == "interrupted"
    assert (outcomes(home), len(server.writes)) == (["changed", "changed"], 2)
    assert home.resume().status == "ok"
    assert [hit.path for hit in server.writes] == ["/1", "/2", "/3"]


@pytest.mark.parametrize(("key", "yes"), [("q", "y"), ("ctrl+c", "ctrl+c"), ("ctrl+q", "q")])
async def test_leaving_asks_first_and_lets_the_request_end(
    home, server, running, flowing, key, yes
):
    async with running(flowing) as ui:
        await ui.see("under way", "/2")
        await ui.press(key)
        await ui.see("Leave?", "agent.py is still running", "y leave  n stay")
        await ui.press("n")
        await ui.lose("Leave?")
        await ui.press(key, yes, yes, yes)
        await ui.see("Waiting for that to end")
        assert home.find().is_live
        server.answer.set()
        await ui.until(ui.app.session.closing.is_set)
    check_stopped_between_writes(home, server)


async def test_whoever_will_not_wait_can_cut_the_request_off(home, server, running, flowing):
    async with running(flowing) as ui:
        await ui.see("under way", "/2")
        await ui.press("q", "y")
        await ui.see("s cut it off")
        await ui.pilot.pause(0.4)
        await ui.press("s")
        await ui.until(ui.app.session.closing.is_set)
    assert sorted(outcomes(home)) == ["changed", "unknown"]


@pytest.mark.parametrize("presses", [1, 2])
async def test_the_stop_key_waits_for_the_answer_unless_pressed_again(
    home, server, flowing, presses
):
    process = home.start("run", home.write("agent.py", flowing))
    eventually(lambda: len(server.writes) == 2)
    async with console(home.places, run_id=home.find().id) as ui:
        await ui.see("under way")
        await ui.press(*"s" * presses)
        if presses == 1:
            await ui.hear("s again cuts it off")
            await ui.pilot.pause(0.5)
            server.answer.set()
        await ui.see("■ interrupted")
    assert process.wait(60) == 130
    if presses == 1:
        check_stopped_between_writes(home, server)
    else:
        assert sorted(outcomes(home)) == ["changed", "unknown"]


@pytest.mark.parametrize("times", [1, 2])
@pytest.mark.long
def test_ctrl_c_on_a_headless_run_does_the_same(home, server, flowing, times):
    process = home.start("run", home.write("agent.py", flowing))
    eventually(lambda: len(server.writes) == 2)
    process.send_signal(signal.SIGINT)
    assert any("Ctrl-C again" in line for line in process.stderr)
    if times == 2:
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 130
        assert sorted(outcomes(home)) == ["changed", "unknown"]
    else:
        server.answer.set()
        assert process.wait(60) == 130
        check_stopped_between_writes(home, server)


async def test_a_server_that_never_answers_cannot_keep_a_closed_console_alive(
    home, running, flowing, monkeypatch
):
    monkeypatch.setattr(stop, "PATIENCE_SECONDS", 0.1)
    async with running(flowing) as ui:
        await ui.see("under way", "/2")
    assert sorted(outcomes(home)) == ["changed", "unknown"]


def test_a_users_own_ctrl_q_comes_first():
    keymap = Keymap({"inbox": "ctrl+q"})
    assert (keymap.keys("inbox"), keymap.keys("leave")) == (["ctrl+q"], ["q", "ctrl+c"])


@pytest.mark.long
def test_a_sandboxed_script_is_no_write_while_it_runs_and_leaving_it_asks(lab):
    script = lab.write("agent.py", "import time\nprint('at work')\ntime.sleep(600)")
    with Tmux(lab.line(*COMMAND, "run", "--sandbox", script, env={"TERM": "xterm"})) as terminal:
        screen = terminal.wait_for("at work")
        assert "1 write" not in screen and "under way" not in screen, screen
        terminal.press("q")
        assert "0 writes so far" in terminal.wait_for("cannot be resumed")
        terminal.press("y")
        terminal.wait_for("exit=130")
