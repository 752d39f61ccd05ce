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


def sql_on_mail(source):
    """Return each place where SQL, or a call to `Database.insert`, names one of the journal's tables."""
    tables = "|".join(MAIL_TABLES)
    statement = rf"\b(?:FROM|JOIN|INTO|UPDATE|TABLE|ON) +(?:{tables})\b"
    return re.findall(rf"""{statement}|\.insert\(\s*["'](?:{tables})["']""", source)


def private_attributes(source):
    """Return each use of another object's private attribute."""
    found = [node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Attribute)]
    private = [node for node in found if re.fullmatch(r"_(?!_|asdict$|replace$|fields$)\w+", node.attr)]
    return [ast.unparse(node) for node in private if ast.unparse(node.value) not in ("self", "cls")]


def inner_objects(source):
    """Return each attribute that would hold something from below the API."""
    names = {"mailbox", "journal", "peer_dir", "state_dir", "engine", "outbox"}
    found = [node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Attribute)]
    return [ast.unparse(node) for node in found if node.attr.lstrip("_") in names]


def cleared_messages(source):
    return re.findall(r"\bCleared\(", source)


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


@pytest.mark.parametrize(
    ("find", "breach"),
    [
        (sql_on_mail, 'db.rows("SELECT id FROM messages")'),
        (sql_on_mail, 'db.insert("deliveries", id=1)'),
        (private_attributes, "peer._mailbox.close()"),
        (inner_objects, "agents.owner().journal"),
    ],
)
def test_a_breach_is_noticed(find, breach):
    assert find(breach)
