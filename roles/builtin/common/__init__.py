"""What the built-in specialists share."""
