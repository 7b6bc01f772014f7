"""Plans as data, their validation, and the coordinator that writes them. Internal."""
