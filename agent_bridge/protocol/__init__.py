"""Keys, codes, the roster, envelopes and the wire format. Pure: no I/O and no clock."""
