"""Clients for models: one package for each protocol, and what they share."""
