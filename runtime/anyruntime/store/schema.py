"""The store's tables. A released step never changes: add a new one, and raise VERSION."""

import secrets
import sqlite3
from typing import TYPE_CHECKING

from anyruntime.model.upkeep import UPKEEP

if TYPE_CHECKING:
    from sqlite_utils import Database

VERSION = 2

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

IN_THE_STORY = f"""(
    {{record}}.kind <> 'effect' OR NOT instr(' {" ".join(UPKEEP)} ', ' ' || {{record}}.name || ' ')
    OR instr({{record}}.envelope, '"by":"user"') OR instr({{record}}.envelope, '"decision":"deny"')
    OR ({{record}}.name = 'mailbox.drain' AND instr({{record}}.output, '"kind"'))
)"""
"""Any record but upkeep. Upkeep counts too if a person decided it, it was denied or it has mail."""

_READING = (
    "CREATE TABLE story (run INTEGER, seq INTEGER, PRIMARY KEY (run, seq)) WITHOUT ROWID",
    f"CREATE TRIGGER tell AFTER INSERT ON records WHEN {IN_THE_STORY.format(record='new')} "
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


_STEPS = (first_tables, outcomes_and_facts)


def migrate(connection: sqlite3.Connection) -> None:
    # Slow to import, and needed once in a store's life.
    from sqlite_utils import Database, Migrations

    migrations = Migrations("anyconsole")
    for step in _STEPS:
        migrations()(step)
    database = Database(connection, execute_plugins=False)
    database.enable_wal()
    migrations.apply(database)
