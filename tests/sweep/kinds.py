"""The kinds of run that are killed, each made up from a seed."""

import fcntl
import json
import os
import sys
import threading
from collections import Counter
from pathlib import Path

import anyruntime
from anyruntime.client import Client
from anyruntime.drivers import starts
from anyruntime.drivers.mcp.relay import RelaySession
from anyruntime.drivers.queue import QueueSender
from anyruntime.drivers.sandbox.session import Sandboxed
from anyruntime.store import ledger
from tests.mcp.notes import Notes
from tests.mcp.scenes import Peer, command_of, over_http, table, text_of
from tests.support import control
from tests.support.file_programs import tree_of
from tests.support.home import Person
from tests.support.packages import PURE, SDKS
from tests.support.server import DROP, Reply
from tests.support.steps import program, rule
from tests.sweep.scene import ARRIVED, Scene, is_whole, marks_in, see, seen


class Program(Scene):
    """Allowed and held requests, redirects and appends, among reads, prints and spans."""

    settings = {"files": True}  # noqa: RUF012

    def __init__(self, chance, server):
        super().__init__(chance, server)
        self.hops = {}
        server.routes["/read"] = self._noise

    def _noise(self, hit):
        return os.urandom(8).hex()

    def url(self, folder=None):
        path = f"/{folder or self.chance.choice(['allowed', 'asked'])}/{self.mark()}"
        self.server.routes[path] = self._noise
        return self.server.url + path

    def request(self, folder):
        verb, size = self.chance.choice(["post", "put", "patch"]), self.chance.choice([0, 9, 2000])
        return f"print(http.{verb}({self.url(folder)!r}, body='x' * {size}).text)"

    def redirect(self):
        first, second = self.mark(), self.url()
        self.hops[self.expected[-1]] = first
        self.server.routes[f"/moved/{first}"] = Reply("", 307, {"Location": second})
        return f"http.post(U + '/moved/{first}')"

    def append(self):
        return f"with open('{self.chance.choice('ab')}.log', 'a') as f: f.write('{self.mark()} ')"

    def lines(self):
        last = self.chance.choice([self.redirect, self.append])
        read = self.chance.choice(["uuid4()", "http.get(U + '/read').text"])
        return [self.request("allowed"), self.request("asked"), last(), f"print({read})"]

    def source(self):
        lines = self.lines()
        self.chance.shuffle(lines)
        lines[1] = f"with span('work'):\n    {lines[1]}"
        lines.insert(self.chance.randrange(len(lines)), "config.set('done', True)")
        return program("\n".join([*lines, "return config.get('done')"]), U=self.server.url)

    def prepare(self, home):
        home.write("agent.py", self.source())

    def start(self, home):
        return starts.fresh(home.store, "agent.py", **self.settings)

    def due(self, account):
        """A write marked as done answers 202, so its redirect is not followed."""
        return [m for m in self.expected if account.get(self.hops.get(m)) != ["assumed"]]


class Batch(Program):
    """Allowed and held writes in one batch, with a model call, which is a read, among them."""

    def batch(self, urls):
        payloads = [{"url": url} for url in urls]
        return f"print(effect('batch', {{'name': 'http.post', 'payloads': {payloads}}}))"

    def lines(self):
        urls = [self.url("allowed"), self.url("asked"), self.server.url + "/v1/messages"]
        urls += [self.url() for _ in range(self.chance.randrange(3))]
        self.chance.shuffle(urls)
        return [self.batch(urls), "print(uuid4())"]


class Requests(Program):
    """A script on `requests`, with a session that retries."""

    settings = {"packages": PURE}  # noqa: RUF012
    opening = """import requests
session = requests.Session()
session.mount("http://", requests.adapters.HTTPAdapter(max_retries=3))"""

    def lines(self):
        verbs = self.chance.sample(["post", "put", "delete"], 3)
        lines = [f"print(session.{verb}({self.url()!r}, json=[1]).text)" for verb in verbs]
        return ["print(session.get(U + '/read').text)", *lines]

    def source(self):
        return program("\n".join([self.opening, *self.lines(), "return True"]), U=self.server.url)


class OpenAi(Requests):
    """A script on `openai`, which retries by default."""

    settings = {"packages": SDKS}  # noqa: RUF012
    opening = """from openai import OpenAI
files = OpenAI(base_url=U + "/v1", api_key="k3y").with_raw_response.files"""

    def lines(self):
        return [f"print(files.delete({self.mark()!r}).status_code)" for _ in range(3)]


class Apply(Batch):
    """A dry run's plan is applied, less its last step."""

    def lines(self):
        lines = [self.request("allowed"), self.request("asked"), self.batch([self.url()])]
        return [*lines, self.append(), self.append()]

    def source(self):
        leaving = "attempt(http.post, U + '/allowed/mark99')\n    return config"
        return super().source().replace("return config", leaving)

    def prepare(self, home):
        self.plan = home.run(self.source(), dry_run=True, files=True).run_id
        self.left_out = [home.effects("http", self.plan)[-1]["seq"]]

    def start(self, home):
        with Client(home.places) as client:
            return client.plans.apply(home.find(self.plan), self.left_out)

    def settle(self, store, hold):
        # Nobody saw how an uncertain write left its file, so the next step on that file asks.
        question = hold.question
        assert question.reason == "outcome_unknown" or question.effect == "fs.write", hold.note
        super().settle(store, hold)

    def recover(self, home, *, is_hasty):
        own = self.own_runs(home)
        # The second apply goes through only if the first had used up no step.
        if own and is_hasty and anyruntime.apply(self.plan, skip=self.left_out).status == "ok":
            assert home.resume(own[0].id).status == "parked"
        else:
            super().recover(home, is_hasty=is_hasty)


class Queue(Batch):
    """A run's queue is sent, less its last step. One of its writes is redirected."""

    driver = QueueSender

    def prepare(self, home):
        lines = [self.request("asked"), self.request("allowed"), self.redirect()]
        lines += [self.batch([self.url(), self.url()]), "http.post(U + '/allowed/mark99')"]
        self.plan = home.run(program("\n".join(lines), U=self.server.url), queue=True).run_id
        self.left_out = [home.effects("http", self.plan)[-1]["seq"]]

    def start(self, home):
        with Client(home.places) as client:
            return client.plans.apply(home.find(self.plan), self.left_out)

    def recover(self, home, *, is_hasty):
        if is_hasty:
            assert home.execute(self.start(home), self.settle).status == "ok"
        if not is_hasty or self.own_runs(home)[-1].status != "ok":
            super().recover(home, is_hasty=False)

    def check_recovered(self, home, run):
        assert home.execute(self.start(home)).value["sent"] == []


class Undo(Scene):
    """New events, new files and replaced files are taken back.

    The service goes on showing an event that was deleted, so only the record stops a second DELETE.
    """

    def prepare(self, home):
        home.config(f'[tools.calendar]\nbase_url = "{self.server.url}"\ncredential = ""\n')
        self.files, events = {}, "/calendars/primary/events"
        routes, lines = self.server.routes, []
        routes[events] = lambda hit: routes[f"{events}/{hit.json()['summary']}"]
        for kind in self.chance.sample(["event", "event", self.chance.choice(["new", "old"])], 3):
            mark = self.mark()
            if kind == "event":
                routes[f"{events}/{mark}"] = {"id": mark, "etag": "1", "status": "confirmed"}
                lines.append(f"tools.run('calendar', ['events', 'create', '--summary', {mark!r}])")
            else:
                self.files[mark] = home.write(mark, "old").read_text() if kind == "old" else None
                lines.append(f"fs.write({mark!r}, 'new')")
        home.write("note.txt", "0")
        for text in "12":
            lines.insert(self.chance.randrange(len(lines)), f"fs.write('note.txt', '{text}')")
        self.run = home.run("\n".join(lines), control.approve, files=True).run_id

    def start(self, home):
        with Client(home.places) as client:
            return client.writes.undo(home.find(self.run))

    def arrived(self):
        now = {name: Path(name).read_text() if Path(name).exists() else None for name in self.files}
        return super().arrived() + Counter(name for name in now if now[name] == self.files[name])

    def recover(self, home, *, is_hasty):
        if is_hasty and self.own_runs(home):
            assert home.execute(self.start(home), self.settle).status == "ok"
        super().recover(home, is_hasty=is_hasty)

    def check_recovered(self, home, run):
        assert home.execute(self.start(home), self.settle).value["undone"] == []
        assert Path("note.txt").read_text() == "0"


def assert_tree(home, expected):
    tree = tree_of(home.workspace)
    differing = {name for name in tree | expected if tree.get(name) != expected.get(name)}
    assert not differing, (differing, home.records()[-1]["value"])


class Commands(Scene):
    """Commands and writes change files. Wherever the kill falls, an undo gives the first tree."""

    watched = tuple(
        f"anyruntime/{part}" for part in ("history/", "store/contents", "broker/pipeline")
    )

    def prepare(self, home):
        for name in ("a", "b", "c", "d/e", "f/g"):
            home.write(name, name * 20_000)
        changes = ["rm a; mkdir a", "mv b b2; chmod 600 c", "rm -r d; echo > d", "mkdir -p n/m"]
        lines = [f"sh.run({change!r})" for change in self.chance.sample(changes, 3)]
        lines += ["effect('fs.remove', {'path': 'f', 'recursive': True})", "fs.write('c', 'new')"]
        self.chance.shuffle(lines)
        home.write("agent.py", "\n".join(lines))
        self.first = tree_of(home.workspace)

    def start(self, home):
        return starts.fresh(home.store, "agent.py", shell=True)

    def undo(self, home, run):
        with Client(home.places) as client:
            return home.execute(client.writes.undo(run), control.approve)

    def check_killed(self, home):
        outcome, own = super().check_killed(home), self.own_runs(home)
        return ARRIVED if own and ledger.open_intents(home.store, own[0].no) else outcome

    def recover(self, home, *, is_hasty):
        """The hasty undo at once. The others first resume, and give the cut-off call again."""
        if own := self.own_runs(home):
            if own[0].status != "ok" and not is_hasty:
                home.resume(own[0].id, control.approve)
            assert self.undo(home, home.find(own[0].id)).status == "ok"
        assert_tree(home, self.first)


class Restore(Commands):
    """The undo of such a run is killed. It is resumed, or given again, and then undone itself."""

    watched = (*Commands.watched, "anyruntime/posix/files")

    def prepare(self, home):
        super().prepare(home)
        self.run = home.execute(super().start(home), control.approve).run_id
        self.last = tree_of(home.workspace)

    def start(self, home):
        with Client(home.places) as client:
            return client.writes.undo(home.find(self.run))

    def recover(self, home, *, is_hasty):
        own = self.own_runs(home)
        if own and own[0].status != "ok" and not is_hasty:
            assert home.resume(own[0].id, control.approve).status == "ok"
        else:
            self.undo(home, home.find(self.run))
        assert_tree(home, self.first)
        for undo in self.own_runs(home):
            self.undo(home, undo)
        assert_tree(home, self.last)


class Relay(Scene):
    """An MCP client's calls, some at once. A relay cannot be resumed: the client connects anew."""

    def prepare(self, home):
        self.notes = Notes(home.workspace)
        answer = over_http(self.notes)
        self.server.routes["/mcp"] = lambda hit: answer(hit) if is_whole(hit) else DROP
        # The lock tells when a server on stdio has ended, and so can log no more.
        stdio = {"command": ["flock", str(home.write("alive", "")), *command_of(self.notes)]}
        way = stdio if self.chance.random() < 0.3 else {"url": f"{self.server.url}/mcp"}
        home.config(table(**way, trust_hints=True))
        home.policy(rule("mcp.notes.save", "allow"))
        self.notes.change()
        tools = self.chance.sample(["save", "save", "fail", "look"], 4)
        self.calls = [(tool, "" if tool == "look" else self.mark()) for tool in tools]
        self.at_once = self.chance.choice([1, 2, 4])

    def act(self, home, calls=None):
        (relay_in, ours_out), (ours_in, relay_out) = os.pipe(), os.pipe()
        with open(relay_in, "rb") as heard, open(ours_in, "rb") as answers:
            start = starts.foreign(home.store, "mcp", "mcp:notes")
            person = Person(home.places, control.approve, None)
            session = RelaySession(home.places, start, person, [], (heard, open(relay_out, "wb")))  # noqa: SIM115
            peer = Peer(open(ours_out, "wb"), answers)  # noqa: SIM115
            calls = self.calls if calls is None else calls
            threading.Thread(target=self._converse, args=(peer, calls)).start()
            assert session.execute().status == "ok"

    def _converse(self, peer, calls):
        with peer.writer:
            peer.greet()
            for first in range(0, len(calls), self.at_once):
                together = calls[first : first + self.at_once]
                for id in [peer.start_call(tool, text=mark) for tool, mark in together]:
                    see(text_of(peer.answer(id)))

    def arrived(self):
        with open("alive") as alive:
            fcntl.flock(alive, fcntl.LOCK_EX)
        return Counter(mark for call in self.notes.calls() for mark in marks_in(call))

    def recover(self, home, *, is_hasty):
        """Only what `writes` lists as unknown is looked up at the service."""
        account, arrived = self.account(home), self.arrived()
        made = {m for m, outcomes in account.items() if outcomes != ["unknown"] or arrived[m]}
        # A tool that fails has an unknown outcome too, but one that is on record.
        recorded = [home.effects("mcp.call", run.id) for run in self.own_runs(home)]
        for mark in marks_in(json.dumps(seen())):
            assert mark in marks_in(recorded), f"the client saw {mark}, and its record is lost"
        assert not home.pending()
        self.act(home, [(tool, mark) for tool, mark in self.calls if mark not in made])


class Sandbox(Scene):
    """curl's allowed and held writes in the sandbox, some at once. A sandbox cannot be resumed."""

    def prepare(self, home):
        home.write("alive", ""), home.write("answered", "")
        folders = self.chance.sample(["allowed", "allowed", "asked", "asked"], 4)
        self.urls = {(mark := self.mark()): f"{self.server.url}/{it}/{mark}" for it in folders}
        self.joint = self.chance.choice([";", "&"])

    def act(self, home, marks=None):
        writes = [
            f"(curl -sf -o /dev/null -d {'x' * 2000} {self.urls[mark]} && echo {mark} >> answered)"
            for mark in (self.urls if marks is None else marks)
        ]
        script = self.joint.join([f"curl -so /dev/null {self.server.url}/read", *writes, "wait"])
        lent = {"sandbox": True, "connect": [str(self.server.server_port)]}
        start = starts.foreign(home.store, "sandbox", "sh", **lent)
        person = Person(home.places, control.approve, None)
        # The lock tells when all that ran inside has ended.
        session = Sandboxed(home.places, start, person, ["flock", "alive", "sh", "-c", script])
        # A connection's own thread takes its call through the pipeline, so its steps count too.
        threading.settrace(sys.gettrace())
        try:
            assert session.execute().status == "ok"
        finally:
            threading.settrace(None)

    def recover(self, home, *, is_hasty):
        """Only what `writes` lists as unknown is looked up at the service."""
        with open("alive") as alive:
            fcntl.flock(alive, fcntl.LOCK_EX)
        account, arrived = self.account(home), self.arrived()
        for mark in Path("answered").read_text().split():
            assert account[mark] == ["changed"], f"curl saw {mark}, and its record is lost"
        assert not home.pending()
        made = {m for m, outcomes in account.items() if outcomes != ["unknown"] or arrived[m]}
        self.act(home, [mark for mark in self.urls if mark not in made])
