"""Tables: rows whose columns have types. How they are read, queried, shown to a model and saved."""
