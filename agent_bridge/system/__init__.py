"""Locks, processes, files, SQLite, and all that differs between operating systems."""
