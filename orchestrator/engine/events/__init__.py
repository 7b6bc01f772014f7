"""Telling listeners what a run does."""
