"""One peer's side: its journal, the engine that syncs it, and the mailbox that owns both."""
