"""The parts of a search that documents and memory share: terms, vectors, and the fusion of rankings."""
