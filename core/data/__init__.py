"""JSON values, files, and the schemas that they are checked against."""
