"""Searching and masking a file that is too large to hold in memory.

The detectors are those of any other send. A text passes them in overlapping `windows`, of a binary file only its
`strings` do, and `containers` are opened one member at a time. A `wide` text is turned into UTF-8 on the way.
"""

from .walk import Pass

__all__ = ["Pass"]
