"""The one writer of table files, for `Table.save`, `-o`, the writer's tools and the console."""
