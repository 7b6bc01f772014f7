"""The one agent loop and its context window."""
