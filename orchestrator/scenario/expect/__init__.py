"""What a scenario expects, and checking a run against it."""
