"""The process: start-up, connections, the fast lane, the supervisor, settings and logs."""
