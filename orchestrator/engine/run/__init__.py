"""One run's life: opening it, driving it, storing it, and reading it back."""
