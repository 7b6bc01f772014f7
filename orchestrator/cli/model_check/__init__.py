"""`planact check`: a few small jobs that show what a model and its endpoint can do."""
