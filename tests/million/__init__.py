"""A million messages through two relays on PostgreSQL, with kills and crashes. `__main__` has the overview."""
