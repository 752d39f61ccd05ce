"""Who is in each thread, and whether its test cycle has ended."""

from collections.abc import Iterable

from agent_bridge.protocol.roster import Roster

from .journal import Journal

# These may trail the final reports without starting another cycle.
_CLOSING_TYPES = ("ack", "answer", "declined", "hello", "final_report")


def record(
    journal: Journal, thread: str | None, kind: str, *, sent: bool, direct: Iterable[str], others: Iterable[str] = ()
) -> None:
    """`direct` is the sender or the addressees; `others` were addressed along with this peer."""
    db, where = journal.db, "WHERE thread = ? AND peer = ?"
    for peer in others:
        db.insert("participants", thread=thread or "", peer=peer)
    for peer in direct:
        key = thread or "", peer
        db.insert("participants", thread=key[0], peer=peer)
        db.run(f"UPDATE participants SET direct = 1 {where} AND NOT direct", *key)
        if kind == "final_report":
            db.run(f"UPDATE participants SET {'sent_final' if sent else 'got_final'} = 1 {where}", *key)
            db.run(f"UPDATE participants SET open = NOT (sent_final AND got_final) {where}", *key)
            # Unthreaded mail, such as a hello, has no final report of its own: any thread's covers it.
            if thread and not db.value(f"SELECT open FROM participants {where}", *key):
                db.run(f"UPDATE participants SET open = 0 {where}", "", peer)
        elif kind not in _CLOSING_TYPES:
            db.run(f"UPDATE participants SET open = 1, sent_final = 0, got_final = 0 {where} AND open = 0", *key)
            db.run(f"UPDATE participants SET open = 1 {where} AND open IS NULL", *key)


def participants(journal: Journal, thread: str) -> list[str]:
    return journal.db.column("SELECT peer FROM participants WHERE thread = ?", thread)


def note_send(journal: Journal, roster: Roster) -> None:
    """Before a message is recorded. Whoever writes after a cycle has ended may well expect an answer."""
    journal.set("wrote_after_end", 1 if _cycle_has_ended(journal, roster) else None)


def end_rest(journal: Journal) -> None:
    """Hosting or resuming means that more is expected."""
    journal.set("wrote_after_end", 1)


def is_resting(journal: Journal, roster: Roster) -> bool:
    """A cycle has ended, and this peer has sent nothing since."""
    return not journal.get("wrote_after_end") and _cycle_has_ended(journal, roster)


def _cycle_has_ended(journal: Journal, roster: Roster) -> bool:
    """Whether final reports have gone both ways with every peer in every open thread."""
    rows = journal.db.rows(
        "SELECT peer, max(sent_final AND got_final) AND NOT max(ifnull(open, 0)) AS done"
        " FROM participants WHERE direct GROUP BY peer"
    )
    current = [r for r in rows if roster.is_present(r["peer"]) and not roster.members[r["peer"]].service]
    return bool(current) and all(row["done"] for row in current)
