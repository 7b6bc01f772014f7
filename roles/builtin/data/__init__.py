"""The analyst: read-only SQL over databases and spreadsheets."""
