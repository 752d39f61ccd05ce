"""The boundaries that import-linter cannot see, read from the source."""

import ast
import re
from pathlib import Path

import pytest

import agent_bridge
from agent_bridge.client.storage.schema import MIGRATIONS

PACKAGE = Path(agent_bridge.__file__).parent
SOURCES = {path.relative_to(PACKAGE).as_posix(): path.read_text(encoding="utf-8") for path in PACKAGE.rglob("*.py")}
MAIL_TABLES = sorted(set(re.findall(r"CREATE TABLE (\w+)", "\n".join(MIGRATIONS))))
FRONT_ENDS = ("cli/", "dashboard/", "gateways/", "coding_agents/")
# These have databases of their own, in which a table may have the name of one of the journal's.
OTHER_DATABASES = ("relay/", "agents/store/")
SQL_SIGN = r"\b(?:FROM|JOIN|INTO|UPDATE|TABLE|ON)\b|(?i:^\s*(?:select|insert|update|delete|with|replace|alter|drop)\s)"
# These queue messages that the program writes, whose bodies the secret guard does not search as a whole.
WRITE_PROGRAM_MESSAGES = {
    "agents/hub/collector.py": "a retraction, with no body",
    "agents/hub/streams.py": "a run's output, which was masked as a whole",
    "agents/mail_requests.py": "a failure in our own words, after the guards have refused the answer",
    "api/webhooks.py": "an outsider's text, on its way in",
    "client/mailbox/bursts.py": "word that no more is coming, with no body",
    "client/mailbox/control.py": "a pong",
    "client/mailbox/presence_reports.py": "a state and a reason, from fixed lists",
    "client/mailbox/probe.py": "a ping",
    "client/mailbox/turns.py": "a pong",
    "tasks/coordinator/announcements.py": "the coordinator's findings",
    "tasks/coordinator/control.py": "a request for a health check",
    "tasks/coordinator/daemon.py": "the result of one",
    "tasks/coordinator/probes.py": "a ping",
    "tasks/moves.py": "a signed event, whose written parts it names",
    "tasks/sharing.py": "signed events, which were searched when they were made",
}


def sql_on_mail(source):
    """Return each string that names one of the journal's tables in SQL, or as the table of a `Database.insert`."""
    tables = "|".join(MAIL_TABLES)
    # This allows for quotes, aliases and the other tables of a list.
    others = r"(?:\w+(?:\s+\w+){0,2}\s*,\s*)*"
    naming = rf"\b(?:from|join|into|update|table|on)\s+{others}[\"`\[]?(?:{tables})\b"
    tree = ast.parse(source)
    docstrings = {node.value for node in ast.walk(tree) if isinstance(node, ast.Expr)}
    strings = [node for node in ast.walk(tree) if isinstance(node, ast.Constant) and isinstance(node.value, str)]
    texts = [node.value for node in strings if node not in docstrings]
    # English has these words too, so in lower case only what starts as a statement counts.
    found = [text for text in texts if re.search(naming, text, re.IGNORECASE) and re.search(SQL_SIGN, text)]
    return found + re.findall(rf"""\.insert\(\s*["'](?:{tables})["']""", source)


def private_attributes(source):
    """Return each use of another object's private attribute."""
    found = [node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Attribute)]
    private = [node for node in found if re.fullmatch(r"_(?!_|asdict$|replace$|fields$)\w+", node.attr)]
    return [ast.unparse(node) for node in private if ast.unparse(node.value) not in ("self", "cls", "super()", "os")]


def inner_objects(source):
    """Return each attribute that would hold something from below the API."""
    names = {"mailbox", "journal", "peer_dir", "state_dir", "engine", "outbox"}
    found = [node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Attribute)]
    return [ast.unparse(node) for node in found if node.attr.lstrip("_") in names]


def cleared_messages(source):
    return re.findall(r"\bCleared[(.]|\bCleared as\b", source)


def program_messages(source):
    return re.findall(r"\bprogram_message\b|\bwritten=", source)


def offenders(find, names):
    return {name: found for name in names if (found := find(SOURCES[name]))}


def test_only_storage_has_sql_on_mail():
    assert {"messages", "outbox", "deliveries", "settings"} <= set(MAIL_TABLES)
    outside = [name for name in SOURCES if not name.startswith(("client/storage/", *OTHER_DATABASES))]
    assert offenders(sql_on_mail, outside) == {}


@pytest.mark.parametrize("find", [private_attributes, inner_objects])
def test_no_front_end_reaches_through_the_api(find):
    assert offenders(find, [name for name in SOURCES if name.startswith(FRONT_ENDS)]) == {}


def test_only_the_guards_clear_a_message_for_the_outbox():
    assert list(offenders(cleared_messages, SOURCES)) == ["client/guards/screening.py"]


def test_only_the_listed_modules_queue_what_is_not_searched_whole():
    assert set(offenders(program_messages, SOURCES)) == {"client/guards/screening.py", *WRITE_PROGRAM_MESSAGES}


@pytest.mark.parametrize(
    ("find", "breach"),
    [
        (sql_on_mail, 'db.rows("SELECT id FROM messages")'),
        (sql_on_mail, 'db.insert("deliveries", id=1)'),
        (sql_on_mail, 'db.run("delete from messages")'),
        (sql_on_mail, 'db.rows("SELECT * FROM tasks t, messages")'),
        (sql_on_mail, 'db.rows(f"""SELECT {columns} FROM\n  messages""")'),
        (cleared_messages, "outbox.add(Cleared._make(fields))"),
        (program_messages, "mailbox.queue(Outgoing(content, to, written=()))"),
        (private_attributes, "peer._mailbox.close()"),
        (inner_objects, "agents.owner().journal"),
    ],
)
def test_a_breach_is_noticed(find, breach):
    assert find(breach)
