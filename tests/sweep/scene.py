"""What every kind of run shares: marked writes, a person who recovers, and the checks."""

import json
import re
from collections import Counter
from pathlib import Path

from anyruntime.client import Client
from anyruntime.drivers.program.runner import Runner
from anyruntime.model.facts import FileAccess
from anyruntime.store import ledger, runs
from anyruntime.store.records import Records
from tests.support import control
from tests.support.home import Person
from tests.support.steps import rule

UNBEGUN, QUIET, HELD, UNSENT, ARRIVED, ENDED = OUTCOMES = (
    "no run yet",
    "no write open",
    "write held",
    "unknown: not sent",
    "unknown: arrived",
    "run ended",
)
SEEN = Path("../seen")


def marks_in(value):
    """Each write carries a mark of its own, by which the world and the record are compared."""
    return set(re.findall(r"mark\d+", value if isinstance(value, str) else json.dumps(value)))


def is_whole(hit):
    """No service acts on a request that was cut short."""
    return len(hit.body) == int(hit.headers.get("Content-Length", 0))


def see(text):
    with SEEN.open("a") as seen:
        seen.write(json.dumps(text) + "\n")


def seen():
    return [json.loads(line) for line in SEEN.read_text().splitlines()]


class Scene:
    """One generated run. A kind gives `prepare` and `start`, and may recover in its own way."""

    driver = Runner

    def __init__(self, chance, server):
        self.chance, self.server = chance, server
        self.expected = []
        self._earlier = set()

    def mark(self):
        self.expected.append(f"mark{len(self.expected)}")
        return self.expected[-1]

    def set_up(self, home):
        home.places.config.mkdir(parents=True, exist_ok=True)
        home.policy(rule("http.*", "allow", 'path = { prefix = "/allowed" }'))
        SEEN.touch()
        self.prepare(home)
        self._earlier = {run.id for run in runs.select_runs(home.store)}

    def prepare(self, home):
        raise NotImplementedError

    def start(self, home):
        raise NotImplementedError

    def act(self, home):
        """The run that is to be killed."""
        person = Person(home.places, control.approve, None)
        person.printed = see
        result = self.driver(home.places, self.start(home), person).execute()
        assert result.status == "ok", result.error

    def arrived(self):
        """How often each write has reached the world."""
        whole = (f"{hit.path} {hit.body.decode()}" for hit in self.server.writes if is_whole(hit))
        logs = [word for log in Path().glob("*.log") for word in log.read_text().split()]
        return Counter([mark for text in whole for mark in marks_in(text)] + logs)

    def own_runs(self, home):
        """Newest first."""
        return [run for run in runs.select_runs(home.store) if run.id not in self._earlier]

    def account(self, home):
        """The outcomes that `anyconsole writes` lists for each mark, as {mark: [outcome]}."""
        with Client(home.places) as client:
            listed = [each for each in client.writes.listing() if each.run not in self._earlier]
        account = {}
        for run in self.own_runs(home):
            writes, records = [w for w in listed if w.run == run.id], Records(home.store, run.no)
            found = [
                ([records.record(records.row(write.seq))["input"], write.title], write.outcome)
                for write in writes
                if write.seq
            ]
            cut_off = ledger.open_intents(home.store, run.no).values()
            assert len(cut_off) == sum(not w.seq and w.outcome == "unknown" for w in writes)
            found += [([each.input, each.title], "unknown") for each in cut_off]
            # An undo of files names them in its title, and not in its input.
            for payload, outcome in found:
                for mark in marks_in(payload) if outcome != "refused" else ():
                    account.setdefault(mark, []).append(outcome)
        return account

    def check(self, home):
        """No write twice, none off the record, and none on record as made that was not."""
        arrived, account = self.arrived(), self.account(home)
        assert max(arrived.values(), default=0) <= 1, f"sent twice: {arrived}"
        assert arrived.keys() <= account.keys(), f"off the record: {arrived.keys() - account}"
        for mark, outcomes in account.items():
            assert outcomes.count("changed") <= arrived[mark], f"{mark} is on record too often"
        return account

    def check_killed(self, home):
        """Returns where the kill fell, as one of OUTCOMES."""
        had_hold = bool(home.pending())
        unknown = {mark for mark, outcomes in self.check(home).items() if "unknown" in outcomes}
        if not (own := self.own_runs(home)):
            return UNBEGUN
        assert own[0].status in ("ok", "crashed"), own[0].status
        if unknown:
            return ARRIVED if unknown & self.arrived().keys() else UNSENT
        return ENDED if own[0].status == "ok" else HELD if had_hold else QUIET

    def settle(self, store, hold):
        """As a person would who looks at the service before answering."""
        is_doubtful = hold.question.reason == "outcome_unknown"
        # An undo names its files in its subject alone. A diff would show other writes' marks.
        subject = hold.question.facts.subject
        named = [hold.question.input, subject.names if isinstance(subject, FileAccess) else ""]
        has_arrived = is_doubtful and marks_in(named) & self.arrived().keys()
        (control.mark_done if has_arrived else control.approve)(store, hold)

    def recover(self, home, *, is_hasty):
        """`is_hasty` gives the first command again before any resume, where that is safe."""
        if not (own := self.own_runs(home)):
            self.act(home)
            return
        killed = own[-1]
        before = [record for record in home.records(killed.id) if record["kind"] != "cell"]
        if killed.status != "ok":
            result = home.resume(killed.id, self.settle)
            assert result.status == "ok", result.error
        records, prints = home.records(killed.id), seen()
        assert records[: len(before)] == before
        assert [r["text"] for r in records if r["kind"] == "print"][: len(prints)] == prints
        assert not [hold for hold in home.pending() if hold.run == killed.id]
        assert not ledger.open_intents(home.store, killed.no)
        self.check_recovered(home, killed)

    def check_recovered(self, home, run):
        assert home.replay(run.id).value is True

    def check_ended(self, home):
        account = self.check(home)
        assert self.arrived() == Counter(self.due(account)), (self.arrived(), account)
        assert home.store.execute("PRAGMA integrity_check").fetchone() == ("ok",)

    def due(self, account):
        return self.expected
