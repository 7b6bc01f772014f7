"""The coordinator: an agent whose calls become the tasks of the run."""
