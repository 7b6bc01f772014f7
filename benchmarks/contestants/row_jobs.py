"""What every contestant is told in the jobs over rows."""

MODEL = "gpt-4o-mini"
"""Some peers take only names that they know. It is the mock that answers."""
LABEL = "Say what this message from a bank's customer is about."
MATCH = "Find the same product in the other shop."


def with_labels(labels):
    """For a contestant that sends no schema to hold them."""
    return f"{LABEL} Answer with one of: {', '.join(labels)}."
