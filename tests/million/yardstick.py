"""A fixed piece of work, whose CPU time shows how fast the machine is just now.

A virtual machine's speed can drift by half within an hour, which would hide a slower send, or be taken for one.
"""

import json
import sqlite3
import time
from contextlib import closing

_ROWS = 100


def cpu_milliseconds():
    """Do what a send mostly does, Python and small SQL statements, with none of the product's code."""
    before = time.thread_time()
    with closing(sqlite3.connect(":memory:")) as connection:
        connection.execute("CREATE TABLE notes (id TEXT PRIMARY KEY, body TEXT)")
        for number in range(_ROWS):
            connection.execute("INSERT INTO notes VALUES (?, ?)", (f"note {number}", json.dumps({"number": number})))
            (body,) = connection.execute("SELECT body FROM notes WHERE id = ?", (f"note {number}",)).fetchone()
            json.loads(body)
    return 1000 * (time.thread_time() - before)
