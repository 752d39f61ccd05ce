"""The record that describes one way to leak a credential."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Case:
    """A named template for a file. `values.py` describes the placeholders, and `containers.py` the archives."""

    name: str
    file_name: str
    template: str
