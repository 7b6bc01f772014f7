"""Runs that are submitted and carried on in the background."""
