"""From format 2 to format 3. This format is not released yet, so each change to what is stored is added here.

The second release opened the first one's runs without rewriting them, so these functions meet runs of both.
"""

from planact.migrations import older_runs, plan_replies, stored_teams, tagged_outcomes, trusted_work
from planact.migrations.migration import Migration, PerDatabase

MIGRATION = Migration(
    statements=[
        # A process of an earlier release that still runs would go on writing its own format. Without the table of
        # this name it can neither read nor take a run, and the next statement ends its right to those it has.
        "ALTER TABLE owners RENAME TO processes",
        "UPDATE runs SET epoch = epoch + 1, owner = NULL, term = NULL WHERE owner IS NOT NULL OR term IS NOT NULL",
        # This becomes a part of the names of Temporal's queues.
        "CREATE TABLE database_id (id TEXT PRIMARY KEY) {without_rowid}",
        PerDatabase(
            sqlite="INSERT INTO database_id VALUES (hex(randomblob(16)))",
            postgres="INSERT INTO database_id VALUES (random()::text || clock_timestamp()::text)",
        ),
        """CREATE TABLE answers (
            digest TEXT PRIMARY KEY, run {integer} NOT NULL REFERENCES runs ON DELETE CASCADE,
            output TEXT NOT NULL) {without_rowid}""",
        "CREATE INDEX answers_by_run ON answers (run)",
    ],
    runs=[
        older_runs.say_whether_redacted,
        older_runs.fill_in_conversation,
        older_runs.copy_digest_to_given,
        older_runs.drop_setup,
        plan_replies.in_run,
        tagged_outcomes.in_run,
        older_runs.mark_unnamed_service,
        stored_teams.list_roles_of_flags,
        trusted_work.in_run,
        older_runs.leave_queries_unchecked,
    ],
    recordings=[
        plan_replies.in_recording,
        trusted_work.in_recording,
        older_runs.leave_recorded_queries_unchecked,
    ],
    scenarios=[
        plan_replies.in_scenario,
        trusted_work.in_scenario,
    ],
)
