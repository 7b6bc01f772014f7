"""Bringing a recording or a scenario up to date as it is read. The file itself stays as it is."""

from planact.core.data.json import JsonObject
from planact.migrations.formats import MIGRATIONS
from planact.migrations.migration import Today


def migrate_recording(recording: JsonObject, today: Today) -> None:
    for migration in MIGRATIONS[recording["format"] :]:
        for rewrite in migration.recordings:
            rewrite(recording, today)
    recording["format"] = len(MIGRATIONS)


def migrate_scenario(scenario: JsonObject) -> None:
    for migration in MIGRATIONS:
        for rewrite in migration.scenarios:
            rewrite(scenario)
