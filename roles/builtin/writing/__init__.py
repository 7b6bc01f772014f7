"""The writer: the deliverable, as an answer or as files in one folder."""
