"""A thread's record, in Markdown."""
