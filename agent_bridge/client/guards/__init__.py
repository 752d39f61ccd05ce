"""Rules that the program enforces, because a prompt alone does not hold."""
