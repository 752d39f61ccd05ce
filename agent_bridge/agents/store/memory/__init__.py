"""An agent's memories, in SQLite or in PostgreSQL, searched by their words and by their meaning.

table.py       what the rest of the program calls, and the rules on who reads and forgets what
location.py    which provider holds the memories, and moving them to the other
provider.py    what a provider does; `sqlite.py` and `postgres.py` do it
search.py      gathers candidates from a provider, and `ranking.py` orders them, in the same way for both
vectors.py     gives vectors to the memories that lack them
"""

from .provider import ProviderName
from .table import MemoryTable

__all__ = ["MemoryTable", "ProviderName"]
