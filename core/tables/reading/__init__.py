"""Reading tables from files: bytes become sheets, sheets are parted into tables, and their columns get types."""
