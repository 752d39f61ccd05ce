"""A peer's files and its journal. All SQL on mail is here."""
