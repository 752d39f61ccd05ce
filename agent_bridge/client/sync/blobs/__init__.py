"""Moving large files to and from the relay, a few chunks at a time, apart from mail."""
