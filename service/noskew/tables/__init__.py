"""The one CSV reader and writer."""
