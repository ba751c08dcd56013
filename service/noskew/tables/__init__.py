"""The one reader and writer of table files. Start at `reader.open_table`."""
