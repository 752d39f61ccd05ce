"""A test cycle, folded from its messages, and written as Markdown."""
