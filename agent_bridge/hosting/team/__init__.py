"""The team relay: always on, for many bridges, on SQLite or PostgreSQL."""
