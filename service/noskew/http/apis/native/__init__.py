"""noskew's own API, under /models."""
