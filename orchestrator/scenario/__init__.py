"""Scenario files: a job and its expectations in one file. Internal; pytest imports this package, so it stays empty."""
