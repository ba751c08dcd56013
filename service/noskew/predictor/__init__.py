"""The one path from raw values to answers."""
