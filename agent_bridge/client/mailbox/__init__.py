"""Sending, listening and awaiting replies. `mailbox.Mailbox` is the way in."""
