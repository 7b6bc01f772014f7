"""The formats, in order. The database and the recording share their numbers."""

from planact.migrations import format_1, format_2, format_3

MIGRATIONS = [format_1.MIGRATION, format_2.MIGRATION, format_3.MIGRATION]
"""Entry n leads from format n to format n + 1. An empty database is of format 0."""
