"""Checks in code, repair of a failed task, and review of the whole run. Internal."""
