"""A user's table as a data set: its columns, the decisions on them, and its split."""
