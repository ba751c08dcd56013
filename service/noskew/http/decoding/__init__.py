"""A request's bytes into rows."""
