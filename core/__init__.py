"""Values, protocols and small helpers for every layer, with no store or network. Internal: import from `planact`."""
