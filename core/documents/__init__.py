"""Documents: a folder's files (`folders`), a file's text and pages (`reading`), and that text in parts (`parts`)."""
