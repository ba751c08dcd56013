"""What a worker does for any API: choosing a version, batching, sharing memory and time, counting."""
