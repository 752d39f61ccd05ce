"""The host's relay process and its tunnel."""
