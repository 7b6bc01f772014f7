"""What goes to a model and what comes back, in a form that belongs to no provider."""
