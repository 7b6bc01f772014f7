"""The second release added files, conversations and streamed text, and recordings began to keep the user's words.

This format is released, so its statements never change.
"""

from planact.migrations.first_release_words import add_words
from planact.migrations.migration import Migration, PerDatabase

MIGRATION = Migration(
    statements=[
        "CREATE TABLE files (sha256 TEXT PRIMARY KEY, data {bytes} NOT NULL)",
        """CREATE TABLE run_files (
            run {integer} NOT NULL REFERENCES runs ON DELETE CASCADE, sha256 TEXT NOT NULL,
            PRIMARY KEY (run, sha256)) {without_rowid}""",
        "CREATE INDEX run_files_by_file ON run_files (sha256)",
        # The lock comes first, so that the check sees any run that has just been told that the file is there.
        PerDatabase(
            postgres="""CREATE FUNCTION delete_unused_file() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
                PERFORM FROM planact.files WHERE sha256 = old.sha256 FOR UPDATE;
                DELETE FROM planact.files WHERE sha256 = old.sha256
                    AND NOT EXISTS (SELECT FROM planact.run_files WHERE sha256 = old.sha256);
                RETURN NULL;
            END $$"""
        ),
        PerDatabase(
            sqlite="""CREATE TRIGGER delete_unused_file AFTER DELETE ON run_files BEGIN
                DELETE FROM files WHERE sha256 = old.sha256
                    AND NOT EXISTS (SELECT 1 FROM run_files WHERE sha256 = old.sha256);
            END""",
            postgres="""CREATE TRIGGER delete_unused_file AFTER DELETE ON run_files
                FOR EACH ROW EXECUTE FUNCTION delete_unused_file()""",
        ),
        "ALTER TABLE runs ADD COLUMN conversation TEXT",
        "CREATE INDEX runs_by_conversation ON runs (conversation, number) WHERE conversation IS NOT NULL",
        """CREATE TABLE live_text (
            run {integer} NOT NULL REFERENCES runs ON DELETE CASCADE, key TEXT NOT NULL, text TEXT NOT NULL,
            at {float} NOT NULL, PRIMARY KEY (run, key))""",
    ],
    recordings=[add_words],
)
