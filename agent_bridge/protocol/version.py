"""The program's version, and that of the wire format it speaks."""

__version__ = "0.2.0"
PROTOCOL = 1
