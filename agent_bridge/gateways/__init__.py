"""Front ends for tools that have no shell. They hold no logic of their own, and the same guards apply."""
