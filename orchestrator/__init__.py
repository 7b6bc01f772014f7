"""planact."""
