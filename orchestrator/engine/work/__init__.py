"""Performing one unit of work: planning, a task, a repair or a review."""
