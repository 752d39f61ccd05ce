"""Moving mail between a peer's journal and the relay. `engine.SyncEngine` is the way in."""
