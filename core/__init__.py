"""Values and protocols that do no I/O. Internal: import public names from `planact`."""
