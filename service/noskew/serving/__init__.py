"""What a worker does for any API: choose a version, batch, share memory and time, and count."""
