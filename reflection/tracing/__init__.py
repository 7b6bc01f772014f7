"""Looking for an answer's figures and citations in what a run was given or found. It needs no model and does no I/O."""
