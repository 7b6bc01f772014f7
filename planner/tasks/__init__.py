"""What a task is asked to do, and what it is given for that."""
