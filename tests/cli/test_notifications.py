"""A hold or an error reaches a person who has walked away, and never at the run's expense."""

import json
import os
import pty
import sys
from contextlib import suppress

import pytest

from anyconsole import alerts
from anyruntime import notifying
from anyruntime.config import Notify
from anyruntime.model.notifications import BURST_SECONDS, Bursts, Notification
from tests.support.home import eventually
from tests.support.server import Reply
from tests.support.steps import approve

POSTS = "effect('batch', dict(name='http.post', payloads=[dict(url={!r}, body='PAYLOAD')] * 30))"


@pytest.fixture
def told(home, tmp_path):
    """What the configured command has been given so far."""
    inbox = tmp_path / "told"
    inbox.touch()

    def configure(extra=""):
        home.config(f"[notify]\ncommand = {json.dumps(['tee', '-a', str(inbox)])}\n{extra}")

    def lines(count):
        eventually(lambda: inbox.read_text().count("\n") >= count)
        return [json.loads(line) for line in inbox.read_text().splitlines()]

    configure()
    lines.configure = configure
    return lines


def test_a_burst_is_one_notification_without_the_payload(home, server, told):
    parked = home.run(POSTS.format(server.url))
    first = home.pending()[0]
    text = f"agent.py waits for you: http.post and 29 more ({parked.run_id})"
    about = {"run": parked.run_id, "program": "agent.py", "hold": first.id, "action": "http.post"}
    assert told(1) == [{"event": "hold", **about, "text": text}]
    # Neither of these has anything new to say, so the error is the next to come.
    assert home.resume().status == "parked" and home.run("pass").status == "ok"
    home.run("raise KeyError('PAYLOAD')")
    (_, error) = told(2)
    assert (error["event"], error["hold"], error["action"]) == ("error", None, None)
    assert "KeyError" in error["text"] and "PAYLOAD" not in error["text"]


def test_a_run_that_waits_tells_while_it_waits(home, server, told):
    told.configure('events = ["hold", "done"]')
    result = home.run(
        POSTS.format(server.url), lambda store, hold: told(1) and approve(store, hold)
    )
    assert [each["event"] for each in told(2)] == ["hold", "done"] and result.status == "ok"


def test_a_hold_on_the_heels_of_another_is_told_once_it_is_left_waiting():
    bursts = Bursts(known=["old"])
    looks = [(0, "old"), (100, ""), (200, "a b"), (201, "b c"), (205, "d"), (210, "d")]
    looks += [(205 + BURST_SECONDS + 5, "d"), (300, "d"), (301, ""), (400, "e")]
    due = ["".join(bursts.due(ids.split(), now)) for now, ids in looks]
    assert due == ["", "", "ab", "", "", "", "d", "", "", "e"]


def test_a_notifier_that_hangs_holds_up_neither_the_run_nor_its_pipes(home, server, other_server):
    other_server.routes["/"] = other_server.stall
    hang = f"import urllib.request; urllib.request.urlopen({other_server.url!r})"
    home.config(f"[notify]\ncommand = {json.dumps([sys.executable, '-c', hang])}")
    done = home.cli("run", home.write("agent.py", POSTS.format(server.url)))
    assert done.returncode == 3 and eventually(lambda: other_server.hits)


def test_one_that_hangs_is_ended_and_one_that_is_missing_changes_nothing(home, monkeypatch):
    monkeypatch.setattr(notifying, "PATIENCE_SECONDS", 0.05)
    notification = Notification("done", "run_1", "a.py", None, None, "done")
    assert "did not end" in notifying.deliver(Notify(command=["sleep", "60"]), notification)[0]
    home.config('[notify]\ncommand = ["no-such-notifier"]\nurls = ["nonsense"]\nevents = ["done"]')
    assert home.value("def main(): return 1") == 1


@pytest.mark.long
def test_doctor_tries_each_channel_only_when_asked(home, server, told):
    def notify(*flags):
        findings = json.loads(home.cli("doctor", "--json", *flags).stdout)
        return next(
            (each["status"], each["detail"]) for each in findings if each["check"] == "notify"
        )

    told.configure(f'urls = ["json://{server.host}/hook?token=hush"]')
    assert notify()[0] == "ok" and not server.hits
    assert notify("--notify")[0] == "ok"
    assert server.hits[0].json()["message"] == told(1)[0]["text"]
    server.routes["/hook"] = Reply(status=403)
    assert notify("--notify") == ("warning", "URL 1 of `urls` did not take the notification.")
    faults = list(notifying.faults_in(Notify(command=["no-such-notifier"], urls=["nonsense"])))
    assert ["is not a program" in faults[0], "URL 1" in faults[1]] == [True, True]


def test_a_headless_run_alerts_its_terminal(home, server, monkeypatch):
    for name in ("TMUX", "VTE_VERSION", "KONSOLE_VERSION", "TERM"):
        monkeypatch.delenv(name, raising=False)
    ours, theirs = pty.openpty()
    process = home.start("run", home.write("agent.py", POSTS.format(server.url)), stderr=theirs)
    os.close(theirs)
    shown = b""
    with suppress(OSError), open(ours, "rb", buffering=0) as terminal:
        while piece := terminal.read(4096):
            shown += piece
    assert process.wait() == 3
    assert shown.count(b"\x1b]9;anyconsole: agent.py waits for you: http.post and 29 more") == 1


def test_a_name_cannot_end_the_sequence_or_start_another(monkeypatch):
    monkeypatch.delenv("TMUX", raising=False)
    monkeypatch.setenv("VTE_VERSION", "7000")
    inside = alerts.sequence("a;b\a\x1b]52;c;x\x9c").removeprefix("\x1b]777;notify;anyconsole;")
    assert inside[:-1].isprintable() and ";" not in inside


def test_konsole_gets_the_one_sequence_that_it_shows(monkeypatch):
    for name in ("TMUX", "VTE_VERSION"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("KONSOLE_VERSION", "240802")
    assert alerts.sequence("it waits") == "\x1b]777;notify;anyconsole;it waits\a"
