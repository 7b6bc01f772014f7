"""The interface to a model: messages, their size in tokens, and prompts that fit."""
