"""Memory across runs: what a run is reminded of when it starts, and what it leaves behind when it ends."""
