"""Finding out what stands between a peer and its mail, for `doctor` and `setup`."""
