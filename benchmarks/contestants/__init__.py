"""The code under measurement. Each module runs in a process of its own; a peer's also in that peer's environment."""
