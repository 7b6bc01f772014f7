"""Tool use for models that have no function calling."""
