"""The program's version, and that of the wire format it speaks."""

__version__ = "0.1.0"
PROTOCOL = 1
