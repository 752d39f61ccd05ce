"""The relay beside the least that a durable mailbox can do."""
