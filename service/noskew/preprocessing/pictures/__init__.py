"""Image files and pixels into network inputs."""
