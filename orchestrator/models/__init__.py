"""Clients for models. `openai_model.py` tells the life of one request; each other file is one part of it."""
