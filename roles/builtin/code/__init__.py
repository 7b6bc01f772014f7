"""The coder: model-written Python, run in a sandbox."""
