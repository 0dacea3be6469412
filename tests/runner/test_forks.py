"""A fork that is stopped on its way to `--at` goes on as the same fork."""

import pytest

from anyruntime.drivers import starts
from anyruntime.drivers.program.runner import Runner
from anyruntime.model.errors import UsageError
from anyruntime.model.front_end import FrontEnd
from anyruntime.store import pruning
from tests.support.steps import paths, program

BODY = """
    seen = []
    for n in range(4):
        print(n)
        with span("step"):
            seen.append([uuid4(), http.get(f"{U}/{n}").status])
    return seen, TAG
"""


class Impatient(FrontEnd):
    def __init__(self, stops_at):
        super().__init__()
        self.stops_at = stops_at

    def printed(self, text):
        if text == self.stops_at:
            self.runner.interrupt()


def stop_early(home, start, at_print):
    person = Impatient(at_print)
    person.runner = Runner(home.places, start, person)
    if at_print is None:
        person.runner.interrupt()
    assert person.runner.execute().status == "interrupted"


@pytest.fixture
def parent(home, server):
    result = home.run(program(BODY, U=server.url, TAG="old"))
    server.hits.clear()
    return result


@pytest.mark.parametrize("own_program", [False, True])
@pytest.mark.parametrize("stops", [[None], ["0"], ["0", "2"], ["3"]], ids=str)
def test_it_goes_live_where_it_was_to(home, server, parent, stops, own_program):
    other = str(home.write("other.py", program(BODY, U=server.url, TAG="new")))
    at = home.effects("uuid4")[3]["seq"]
    start = starts.fork(home.store, home.find(), at, other if own_program else None)
    for at_print in stops:
        stop_early(home, start, at_print)
        start = starts.resume(home.store, home.find())
    seen, tag = home.execute(start).value
    assert tag == ("new" if own_program else "old")
    assert seen[:3] == parent.value[0][:3] and seen[3] != parent.value[0][3]
    assert paths(server.hits) == ["/3"]
    assert [each["text"] for each in home.records() if each["kind"] == "print"] == list("0123")
    assert home.replay().value == [seen, tag]


def test_it_does_not_go_live_early_when_its_parent_is_gone(home, server, parent):
    stop_early(home, starts.fork(home.store, home.find(), len(home.records())), "1")
    pruning.prune(home.store, [home.find(parent.run_id)])
    with pytest.raises(UsageError, match="has been pruned"):
        home.resume()
