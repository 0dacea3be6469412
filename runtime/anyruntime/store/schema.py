"""The store's tables. A released step never changes: add a new one, and raise VERSION."""

import secrets
import sqlite3
from collections.abc import Iterator
from typing import TYPE_CHECKING

import msgspec

from anyruntime.model.earlier_facts import with_typed_facts
from anyruntime.model.outcome import derived_outcome
from anyruntime.model.record import Envelope
from anyruntime.model.values import dumps, loads
from anyruntime.model.writes import route_of, was_sent

if TYPE_CHECKING:
    from sqlite_utils import Database

VERSION = 3

_FIRST_TABLES = """
CREATE TABLE runs (
    no INTEGER PRIMARY KEY AUTOINCREMENT,
    id TEXT NOT NULL UNIQUE,
    program TEXT NOT NULL,
    title TEXT,
    origin TEXT NOT NULL,
    parent TEXT,
    status TEXT NOT NULL,
    error_type TEXT,
    started_at REAL NOT NULL,
    ended_at REAL,
    duration_ms INTEGER NOT NULL DEFAULT 0,
    status_line TEXT NOT NULL DEFAULT '',
    status_at REAL NOT NULL DEFAULT 0,
    stop_requested INTEGER NOT NULL DEFAULT 0,
    effects INTEGER NOT NULL DEFAULT 0,
    mutations INTEGER NOT NULL DEFAULT 0,
    writes INTEGER NOT NULL DEFAULT 0,
    denied INTEGER NOT NULL DEFAULT 0,
    errors INTEGER NOT NULL DEFAULT 0,
    cost REAL NOT NULL DEFAULT 0,
    unpriced INTEGER NOT NULL DEFAULT 0,
    header TEXT NOT NULL,
    options TEXT
);
CREATE INDEX runs_by_start ON runs (started_at);
CREATE INDEX runs_by_status ON runs (status);
CREATE INDEX runs_by_program ON runs (program);
CREATE INDEX runs_by_duration ON runs (duration_ms);
CREATE INDEX runs_by_effects ON runs (effects);
CREATE INDEX runs_by_writes ON runs (writes);
CREATE INDEX runs_by_cost ON runs (cost);

CREATE TABLE records (
    run INTEGER NOT NULL,
    seq INTEGER NOT NULL,
    kind TEXT NOT NULL,
    name TEXT NOT NULL,
    parent INTEGER NOT NULL,
    depth INTEGER NOT NULL,
    pair INTEGER,
    is_write INTEGER NOT NULL,
    is_error INTEGER NOT NULL,
    effects INTEGER NOT NULL,
    mutations INTEGER NOT NULL,
    writes INTEGER NOT NULL,
    denied INTEGER NOT NULL,
    errors INTEGER NOT NULL,
    cost REAL NOT NULL,
    unpriced INTEGER NOT NULL,
    envelope TEXT NOT NULL,
    input TEXT,
    output TEXT,
    input_chunks BLOB,
    output_chunks BLOB,
    PRIMARY KEY (run, seq)
) WITHOUT ROWID;
CREATE INDEX writes ON records (run, seq) WHERE is_write;
CREATE INDEX errors ON records (run, seq) WHERE is_error;
CREATE INDEX spans ON records (run, name, seq) WHERE kind = 'begin';

CREATE TABLE chunks (id INTEGER PRIMARY KEY, hash BLOB NOT NULL UNIQUE, data BLOB NOT NULL);
CREATE TABLE run_chunks (
    run INTEGER NOT NULL, chunk INTEGER NOT NULL, PRIMARY KEY (run, chunk)
) WITHOUT ROWID;
CREATE TABLE run_blobs (
    run INTEGER NOT NULL, hash TEXT NOT NULL, PRIMARY KEY (run, hash)
) WITHOUT ROWID;

CREATE TABLE holds (
    id TEXT NOT NULL UNIQUE,
    run TEXT NOT NULL,
    position TEXT NOT NULL,
    state TEXT NOT NULL,
    created_at REAL NOT NULL,
    decision TEXT,
    question TEXT
);
CREATE INDEX open_holds ON holds (state, run);

CREATE TABLE intents (
    run INTEGER NOT NULL, position TEXT NOT NULL, intent TEXT NOT NULL, PRIMARY KEY (run, position)
) WITHOUT ROWID;
CREATE TABLE run_rules (run TEXT NOT NULL, rule TEXT NOT NULL);
CREATE INDEX rules_by_run ON run_rules (run);
CREATE TABLE mail (id INTEGER PRIMARY KEY AUTOINCREMENT, run INTEGER NOT NULL, item TEXT NOT NULL);
CREATE TABLE agent_config (key TEXT PRIMARY KEY, value TEXT NOT NULL);
CREATE TABLE settings (key TEXT PRIMARY KEY, value TEXT NOT NULL)
"""

_PLANS_AND_TWINS = """
CREATE TABLE plan_steps (
    run INTEGER NOT NULL,
    seq INTEGER NOT NULL,
    spent_by TEXT,
    position TEXT,
    aftermath TEXT,
    terms TEXT NOT NULL,
    step TEXT NOT NULL,
    PRIMARY KEY (run, seq)
);
CREATE TABLE plan_applies (
    run INTEGER NOT NULL, applied_by TEXT NOT NULL, PRIMARY KEY (run, applied_by)
);
CREATE TABLE sent_writes (
    twin_key TEXT NOT NULL,
    run INTEGER NOT NULL,
    position TEXT NOT NULL,
    seq INTEGER,
    outcome TEXT NOT NULL,
    at REAL NOT NULL,
    PRIMARY KEY (twin_key, run, position)
) WITHOUT ROWID;
ALTER TABLE holds ADD COLUMN twin_key TEXT;
CREATE INDEX twin_holds ON holds (twin_key, run) WHERE twin_key IS NOT NULL
"""


# Of `{record}`, a write, and its run: was it meant for the world?
_REAL_WRITE = """
INSERT OR REPLACE INTO real_writes
SELECT started_at + coalesce(json_extract({record}.envelope, '$.meta.t'), 0) / 1000.0, no,
    {record}.seq, coalesce(json_extract({record}.envelope, '$.meta.action'), {record}.name)
FROM {tables} WHERE no = {record}.run AND {record}.is_write AND origin IN ('live', 'fork')
    AND NOT coalesce(json_extract(options, '$.dry_run'), 0)
    AND NOT coalesce(json_extract({record}.envelope, '$.meta.dryRun'), 0)
    AND NOT coalesce(json_extract({record}.envelope, '$.meta.mocked'), 0)
    AND json_extract({record}.envelope, '$.error.type') IS NOT 'mock_unmatched'"""
_ACCOUNTING = (
    """CREATE TABLE real_writes (
        at REAL NOT NULL, run INTEGER NOT NULL, seq INTEGER NOT NULL, action TEXT NOT NULL,
        PRIMARY KEY (at, run, seq)
    ) WITHOUT ROWID""",
    "CREATE INDEX real_writes_by_run ON real_writes (run, at, seq)",
    _REAL_WRITE.format(record="records", tables="records INDEXED BY writes CROSS JOIN runs"),
    "CREATE TRIGGER note_real_write AFTER INSERT ON records WHEN new.is_write BEGIN "
    f"{_REAL_WRITE.format(record='new', tables='runs')}; END",
    """CREATE TABLE file_changes (
        run INTEGER NOT NULL, seq INTEGER NOT NULL, no INTEGER NOT NULL, image TEXT,
        change TEXT NOT NULL, PRIMARY KEY (run, seq, no)
    ) WITHOUT ROWID""",
)

# An effect says what it is. These names judge only imports, and the records of earlier releases.
UPKEEP_NAMES = (
    *("kernel.boot", "runtime.get", "module.resolve", "bao.status", "mailbox.drain"),
    *("time.now", "uuid4", "fuel.state", "env.get", "fs.stat", "sh.which", "oauth.refresh"),
    *("tool.list", "mcp.tools", "blob.put", "blob.read", "blob.join", "trace.effects_of"),
    *("trace.effect_get", "undo.list", "undo.step", "undo.outcome"),
)
NO_WRITE_NAMES = ("bao.status", "oauth.refresh", "sh.poll")
NOT_UPKEEP_BY_NAME = f"""(
    {{record}}.kind <> 'effect'
    OR NOT instr(' {" ".join(UPKEEP_NAMES)} ', ' ' || {{record}}.name || ' ')
    OR instr({{record}}.envelope, '"by":"user"') OR instr({{record}}.envelope, '"decision":"deny"')
    OR ({{record}}.name = 'mailbox.drain' AND instr({{record}}.output, '"kind"'))
)"""
"""Picks the rows of `non_upkeep` among the records of earlier releases, which have no mark."""

_READING = (
    "CREATE TABLE story (run INTEGER, seq INTEGER, PRIMARY KEY (run, seq)) WITHOUT ROWID",
    "CREATE TRIGGER tell AFTER INSERT ON records "
    f"WHEN {NOT_UPKEEP_BY_NAME.format(record='new')} "
    "BEGIN INSERT OR IGNORE INTO story VALUES (new.run, new.seq); END",
    "CREATE TRIGGER untell AFTER DELETE ON records "
    "BEGIN DELETE FROM story WHERE run = old.run AND seq = old.seq; END",
    # The story of an older run is listed when it is first read.
    "CREATE TABLE untold_runs (run INTEGER PRIMARY KEY)",
    "INSERT INTO untold_runs SELECT no FROM runs",
    "CREATE TABLE glimpses (run INTEGER PRIMARY KEY, kind TEXT, text TEXT, after INTEGER)",
    "ALTER TABLE runs ADD COLUMN unsent INTEGER NOT NULL DEFAULT 0",
    """UPDATE runs SET unsent = (
        SELECT count(*) FROM records INDEXED BY writes WHERE run = runs.no AND is_write
        AND (json_extract(envelope, '$.meta.mocked') OR json_extract(envelope, '$.meta.dryRun'))
        AND coalesce(json_extract(envelope, '$.error.type'), '')
            NOT IN ('approval_denied', 'capability_denied', 'policy_denied')
    )""",
    "ALTER TABLE runs ADD COLUMN sent INTEGER AS (max(0, writes - unsent))",
    "DROP INDEX runs_by_writes",
    "CREATE INDEX runs_by_sent ON runs (sent)",
    "CREATE INDEX replays ON runs (parent, status) WHERE origin = 'replay'",
)

# A row with an `intent` is open, and has a seq from 2**62. The indexes leave such rows out, so
# the commit that is synced to disk writes one page.
_LEDGER = """CREATE TABLE ledger (
    run INTEGER NOT NULL,
    seq INTEGER NOT NULL,
    at REAL NOT NULL,
    is_real INTEGER NOT NULL,
    action TEXT NOT NULL,
    title_kind TEXT,
    outcome TEXT NOT NULL,
    route TEXT NOT NULL,
    is_sent INTEGER NOT NULL,
    duplicate_key TEXT,
    position TEXT,
    intent TEXT,
    PRIMARY KEY (run, seq)
) WITHOUT ROWID"""
_MADE_HERE = "origin IN ('live', 'fork') AND NOT coalesce(json_extract(options, '$.dry_run'), 0)"
# These run once the ledger has the recorded writes.
_ONE_LEDGER = (
    f"""INSERT INTO ledger SELECT run, (1 << 62) + row_number() OVER (),
        coalesce(json_extract(intent, '$.at'), started_at + duration_ms / 1000.0), {_MADE_HERE},
        json_extract(intent, '$.action'), NULL, 'unknown', 'live', 1,
        (SELECT twin_key FROM sent_writes WHERE run = no AND position = intents.position),
        position, intent
    FROM intents JOIN runs ON no = run""",
    """UPDATE ledger SET duplicate_key = twin_key FROM sent_writes AS sent
    WHERE ledger.run = sent.run AND ledger.seq = sent.seq""",
    "CREATE INDEX ledger_by_time ON ledger (at) WHERE is_real AND intent IS NULL",
    """CREATE INDEX ledger_duplicates ON ledger (duplicate_key)
    WHERE duplicate_key NOT NULL AND intent IS NULL""",
    *(f"DROP TRIGGER {name}" for name in ("note_real_write", "tell", "untell")),
    *(f"DROP TABLE {name}" for name in ("intents", "sent_writes", "real_writes")),
    *(f"DROP INDEX {name}" for name in ("writes", "runs_by_sent", "twin_holds")),
    "ALTER TABLE runs DROP COLUMN sent",
    "ALTER TABLE runs RENAME COLUMN unsent TO sent",
    "ALTER TABLE runs ADD COLUMN open_intents INTEGER NOT NULL DEFAULT 0",
    """UPDATE runs SET (sent, open_intents) = (
        SELECT count(*), count(intent) FROM ledger WHERE run = runs.no AND is_sent
    )""",
    "CREATE INDEX runs_with_open_intents ON runs (open_intents) WHERE open_intents > 0",
    "CREATE INDEX runs_by_sent ON runs (sent)",
    "ALTER TABLE holds RENAME COLUMN twin_key TO duplicate_key",
    "CREATE INDEX duplicate_holds ON holds (duplicate_key, run) WHERE duplicate_key NOT NULL",
    # Null in the records of earlier releases, which are told by their names.
    "ALTER TABLE records ADD COLUMN is_upkeep INTEGER",
    "ALTER TABLE glimpses RENAME TO partial_outputs",
    "ALTER TABLE story RENAME TO non_upkeep",
    "ALTER TABLE untold_runs RENAME TO unlisted_runs",
)

# The other statements of version 3, in the order that they run.
_VERSION_3: tuple[str, ...] = (
    # Only a queued step has a payload, and a state other than 'left out'.
    *(f"ALTER TABLE plan_steps ADD COLUMN {name} TEXT" for name in ("payload", "state", "edit")),
    "CREATE INDEX waiting_steps ON plan_steps (run) WHERE state = 'waiting'",
    """CREATE INDEX waiting_duplicates ON plan_steps (json_extract(terms, '$.duplicate_key'))
    WHERE state = 'waiting'""",
    """CREATE TABLE changed_files (
        run INTEGER NOT NULL, seq INTEGER NOT NULL, section TEXT NOT NULL,
        is_doubtful INTEGER NOT NULL, workspace TEXT NOT NULL, changes TEXT NOT NULL,
        PRIMARY KEY (run, seq)
    )""",
    """CREATE TABLE file_histories (
        run INTEGER PRIMARY KEY, workspace TEXT NOT NULL, snapshot TEXT, unfinished TEXT
    )""",
    """CREATE TABLE issued_tokens (
        stand_in TEXT NOT NULL, run INTEGER NOT NULL, spelling TEXT NOT NULL,
        PRIMARY KEY (stand_in, run)
    )""",
    "ALTER TABLE runs ADD COLUMN hidden_variables TEXT NOT NULL DEFAULT ''",
)


def first_tables(db: "Database") -> None:
    for statement in _FIRST_TABLES.split(";"):
        db.execute(statement)
    db.execute("INSERT INTO settings VALUES ('digest_key', ?)", [f'"{secrets.token_hex(32)}"'])
    db.execute("PRAGMA user_version = 1")


def outcomes_and_facts(db: "Database") -> None:
    """Only adds, so no record is rewritten: an older write's outcome is derived as it is read."""
    records = db.table("records")
    records.add_column("outcome", str)
    # JSON, or its list of chunks when that is large.
    records.add_column("facts", bytes)
    db.table("edits").create({"run": int, "position": str, "edit": str}, pk=("run", "position"))
    for statement in _PLANS_AND_TWINS.split(";"):
        db.execute(statement)
    for statement in (*_ACCOUNTING, *_READING):
        db.execute(statement)
    db.execute("PRAGMA user_version = 2")


def _recorded_writes(db: "Database") -> Iterator[tuple[object, ...]]:
    """The ledger's row for each write on record, by the rules that a new record follows."""
    decode = msgspec.json.Decoder(Envelope).decode
    for run, seq, name, envelope, output, outcome, started_at, is_made_here in db.execute(
        f"SELECT run, seq, name, envelope, output, outcome, started_at, {_MADE_HERE} "
        "FROM records INDEXED BY writes CROSS JOIN runs ON no = run WHERE is_write"
    ):
        write = decode(envelope)
        outcome = outcome or derived_outcome(write, loads(output or "null"))
        meta, route = write.meta, route_of(write)
        yield (
            *(run, seq, started_at + (meta.t or 0) / 1000, is_made_here and route == "live"),
            *(meta.action or name, meta.title_kind or name, outcome, route),
            was_sent(write, outcome),
        )


def _give_facts_types(db: "Database") -> None:
    """Rewrite the questions of open holds and of plans' steps. A record keeps no `preview`."""
    open_holds = "SELECT id, question FROM holds WHERE question IS NOT NULL"
    for id, question in db.execute(open_holds).fetchall():
        typed = dumps(with_typed_facts(loads(question)))
        db.execute("UPDATE holds SET question = ? WHERE id = ?", (typed, id))
    for run, seq, text in db.execute("SELECT run, seq, step FROM plan_steps").fetchall():
        step = loads(text)
        typed = dumps(step | {"question": with_typed_facts(step["question"])})
        db.execute("UPDATE plan_steps SET step = ? WHERE run = ? AND seq = ?", (typed, run, seq))


def ledger_and_history(db: "Database") -> None:
    _give_facts_types(db)
    db.execute(_LEDGER)
    insert = f"INSERT INTO ledger VALUES ({'?, ' * 9}NULL, NULL, NULL)"
    db.conn.executemany(insert, _recorded_writes(db))
    for statement in (*_ONE_LEDGER, *_VERSION_3):
        db.execute(statement)
    db.execute("PRAGMA user_version = 3")


_STEPS = (first_tables, outcomes_and_facts, ledger_and_history)


def migrate(connection: sqlite3.Connection) -> None:
    # Slow to import, and needed once in a store's life.
    from sqlite_utils import Database, Migrations

    migrations = Migrations("anyconsole")
    for step in _STEPS:
        migrations()(step)
    database = Database(connection, execute_plugins=False)
    database.enable_wal()
    # IMMEDIATE waits for other writers, where a read that turns into a write would fail at once.
    connection.execute("BEGIN IMMEDIATE")
    with connection:
        migrations.apply(database)
