"""Fan-outs: a task that runs once for each item of a list."""
