"""The model of a run that every view shows."""
