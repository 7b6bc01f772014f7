"""JSON values, and the schemas that they are checked against."""
