"""A service's limits, unless others are given. They stand apart so that the command's help needs no heavy import."""

SERVICE = ""
"""With no name, a service is named after its roles, tools and guards."""
ACTIVE = 1_000
QUEUED = 10_000
DRAIN_SECONDS = 20.0
MAX_BODY = 2_000_000
RATE = 12_000
