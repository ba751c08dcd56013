"""A table's raw values into network inputs."""
