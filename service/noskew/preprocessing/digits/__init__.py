"""Finds a handwritten digit in a picture, and lays it out as MNIST does. Start at search.py."""
