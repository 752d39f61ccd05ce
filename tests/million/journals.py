"""Reading a peer's journal with plain SQL, so that none of the product's code stands between it and the checks."""

from tests.support.projects import rows_in

_MAIL = "origin = 'peer' AND NOT hidden"
_SENT = f"FROM messages LEFT JOIN deliveries USING (id) WHERE direction = 'out' AND {_MAIL}"
_IS_READ = "messages.state = 'read' AND deliveries.state IS 'read'"


class Journal:
    def __init__(self, project):
        (self._path,) = project.state.glob("peers/*/journal.db")

    def received_bodies(self):
        return self._column(f"SELECT body FROM messages WHERE direction = 'in' AND {_MAIL} ORDER BY position")

    def bodies_known_as_read(self):
        """Return what the peer has sent and has a receipt for, which says that it was read."""
        return self._column(f"SELECT body {_SENT} AND {_IS_READ} ORDER BY position")

    def count_not_known_as_read(self):
        return self._column(f"SELECT count(*) {_SENT} AND NOT ({_IS_READ})")[0]

    def count_in_outbox(self):
        return self._column("SELECT count(*) FROM outbox")[0]

    def is_settled(self):
        return not self.count_in_outbox() and not self.count_not_known_as_read()

    def _column(self, sql):
        return [value for (value,) in rows_in(self._path, sql)]
