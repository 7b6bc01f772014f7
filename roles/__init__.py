"""Specialists that work out of the box."""
