import pytest

from tests.mcp.notes import Notes
from tests.mcp.scenes import Relayed, command_of, table


@pytest.fixture
def notes(home, tmp_path):
    """A configured server, whose hints are trusted."""
    notes = Notes(tmp_path)
    home.config(table(command=command_of(notes), trust_hints=True))
    return notes


@pytest.fixture
def relay(home):
    """Connects a client. Each relay ends with the test."""
    made = []

    def connect(*args, **options):
        made.append(Relayed(home, *args, **options))
        return made[-1]

    yield connect
    for each in made:
        each.own.leave()
        each.end()
