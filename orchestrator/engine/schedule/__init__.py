"""Deciding what runs next and how a run ends. Nothing here does I/O."""
