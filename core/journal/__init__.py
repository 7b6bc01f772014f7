"""The journal: its steps, the keys that name them, and the data that each kind holds."""
