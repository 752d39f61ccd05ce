"""The local page on which a person watches the agents and decides."""
