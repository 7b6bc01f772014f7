"""Keeping a run as a job: a scenario with its plan, which runs again on new data and replays as a test."""
