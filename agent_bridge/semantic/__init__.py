"""Comparing texts by meaning, with a small local embedding model that the extra `semantic` runs."""
