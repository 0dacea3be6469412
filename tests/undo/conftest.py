import pytest

from anyruntime.client import Client
from tests.support import control


@pytest.fixture
def client(home):
    with Client(home.places, "cli") as client:
        yield client


@pytest.fixture
def undo(home, client):
    """Undoes a run in this process, approving each step unless `decide` says otherwise."""

    def undo(run, seqs=(), decide=control.approve, **settings):
        return home.execute(client.writes.undo(home.find(run), seqs, **settings), decide)

    return undo
