"""The prediction log: every answered row, as JSON lines in a folder of limited size."""
