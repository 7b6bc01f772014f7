"""The Python API. Import its names from `planact`."""
