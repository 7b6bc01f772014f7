"""The researcher: cited answers from a folder of documents and, if allowed, the web."""
