"""Joining, inviting, kicking and leaving."""
