"""Moved to planact.core.data.decoding."""

from planact.core.data.decoding import Decoded, decode

__all__ = ["Decoded", "decode"]
