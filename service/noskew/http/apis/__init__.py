"""The three APIs. Each owns its routes, its metadata, its error shape and its OpenAPI entries."""
