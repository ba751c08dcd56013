"""Publishes models that were trained elsewhere."""
