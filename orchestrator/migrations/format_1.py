"""The tables of the first release. This format is released, so this file never changes."""

from planact.migrations.migration import Migration, PerDatabase

MIGRATION = Migration(
    statements=[
        """CREATE TABLE runs (
            number {row_number}, id TEXT NOT NULL UNIQUE, caller TEXT, goal TEXT NOT NULL,
            status TEXT NOT NULL, epoch {integer} NOT NULL, owner TEXT, signalled INTEGER NOT NULL DEFAULT 0,
            term {integer}, opening TEXT, created {float} NOT NULL, updated {float} NOT NULL, job TEXT NOT NULL)""",
        # In SQLite every index already ends with the row's number.
        PerDatabase(
            sqlite="CREATE INDEX runs_by_caller ON runs (caller) WHERE caller IS NOT NULL",
            postgres="CREATE INDEX runs_by_caller ON runs (caller, number) WHERE caller IS NOT NULL",
        ),
        PerDatabase(
            sqlite="CREATE INDEX runs_by_status ON runs (status)",
            postgres="CREATE INDEX runs_by_status ON runs (status, number)",
        ),
        "CREATE INDEX runs_signalled ON runs (owner) WHERE signalled = 1",
        PerDatabase(
            sqlite="""CREATE TABLE steps (
                seq INTEGER PRIMARY KEY, run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE, key TEXT NOT NULL,
                kind TEXT NOT NULL, at REAL NOT NULL, data TEXT NOT NULL, UNIQUE (run, key))""",
            postgres="""CREATE TABLE steps (
                seq BIGINT GENERATED ALWAYS AS IDENTITY, run BIGINT NOT NULL REFERENCES runs ON DELETE CASCADE,
                key TEXT NOT NULL, kind TEXT NOT NULL, at DOUBLE PRECISION NOT NULL, data TEXT NOT NULL,
                PRIMARY KEY (run, seq), UNIQUE (run, key))""",
        ),
        PerDatabase(sqlite="CREATE INDEX steps_in_order ON steps (run)"),
        "CREATE TABLE owners (id TEXT PRIMARY KEY, expires {float} NOT NULL)",
        """CREATE TABLE claims (
            run {integer} NOT NULL REFERENCES runs ON DELETE CASCADE, scope TEXT NOT NULL, ticket {integer} NOT NULL,
            halt TEXT, PRIMARY KEY (run, scope))""",
        """CREATE TABLE memories (
            number {row_number}, namespace TEXT NOT NULL, id TEXT NOT NULL, shelf TEXT NOT NULL,
            kind TEXT NOT NULL, words INTEGER NOT NULL, run {integer} REFERENCES runs ON DELETE CASCADE,
            created {float} NOT NULL, embedder TEXT, text TEXT NOT NULL, detail TEXT NOT NULL, vector {bytes},
            UNIQUE (namespace, id))""",
        "CREATE INDEX memories_by_shelf ON memories (shelf, number, words)",
        "CREATE INDEX memories_by_run ON memories (run) WHERE run IS NOT NULL",
        """CREATE TABLE memory_words (
            shelf TEXT NOT NULL, word TEXT NOT NULL, memory {integer} NOT NULL REFERENCES memories ON DELETE CASCADE,
            PRIMARY KEY (shelf, word, memory)) {without_rowid}""",
        "CREATE INDEX memory_words_by_memory ON memory_words (memory)",
    ]
)
