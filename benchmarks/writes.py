"""The first page of `writes`, in a small store and a large one."""

from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial

from anyruntime.client import Client
from benchmarks.measuring import Bench, Line, at_most, medians, timed, versus
from tests.support.home import Home

FEW, MANY = 1_000, 1_000_000
PAGE = 45
_RUN_RECORDS = 1_000
_SOURCE = f"""
for number in range({_RUN_RECORDS // 10}):
    fs.write("note.txt", str(number))
    for _ in range(9):
        effect("time.now")
"""


def _fill(home: Home, records: int) -> None:
    """One real run, in which every tenth record is a write, and then copies of it."""
    home.allow("fs.write")
    home.value(_SOURCE, files=True)
    store, run = home.store, home.find()

    def copy(table: str, key: str, **changed: str) -> int:
        names = [row[1] for row in store.execute(f"PRAGMA table_info({table})")]
        values = ", ".join(changed.get(name, name) for name in names)
        query = f"INSERT INTO {table} SELECT {values} FROM {table} WHERE {key} = {run.no}"
        return store.execute(query).lastrowid or 0

    with store.transaction():
        for at in range(1, records // _RUN_RECORDS):
            no = copy("runs", "no", no="NULL", id=f"'run_{at}'", started_at=f"started_at - {at}")
            copy("records", "run", run=str(no))
            copy("ledger", "run", run=str(no), at=f"at - {at}")


def _first_page(home: Home) -> None:
    with Client(home.places) as client:
        assert len(client.writes.listing().after(None, PAGE)) == PAGE


def measure(bench: Bench) -> Iterator[Line]:
    with ExitStack() as stack:
        samplers = {}
        for name, records in (("few", FEW), ("many", MANY)):
            _fill(home := stack.enter_context(bench.home()), records)
            samplers[name] = partial(timed, partial(_first_page, home))
        took = medians(101, **samplers)
    measure = f"First page of `writes`, {MANY:,} records against {FEW:,}"
    yield at_most(1.5, took["many"] / took["few"], measure, versus(took["many"], took["few"]))
