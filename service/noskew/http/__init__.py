"""The HTTP service. A prediction flows through gateway, a protocol module, and scoring."""
