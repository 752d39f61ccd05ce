"""One module for each part of the public surface. None imports anything of `agent_bridge` but its `__all__`."""
