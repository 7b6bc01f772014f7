"""The built-in specialists and the tools that they bring."""
