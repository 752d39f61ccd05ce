"""What no approval lets go: any state folder's private parts, a git directory, and pairing codes."""

import base64
import gzip
import json
import random
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent_bridge.client.guards.scanner import OwnSecrets
from agent_bridge.protocol.codes import Code
from agent_bridge.system.database import Database

from .helpers import masked, scan, tarred, zipped
from .samples import V

CODE = Code("7kq4m2xd9rc3fnp0tbh1")
OPEN = OwnSecrets(locators={CODE.locator}, open_locators={CODE.locator})
FILLER = st.text("-_ \n\t\0\u00a0\u00ad\u200b\u2014\u2212\ufeff\uff3f\U000e0020", max_size=3)


def is_never(result):
    return any(finding.never for finding in result.findings)


def test_any_keys_file_is_known_by_its_content():
    content = json.dumps({"secret": base64.b64encode(random.Random(1).randbytes(128)).decode()}, indent=2)
    for data in (content.encode(), json.dumps(content).encode(), base64.b64encode(content.encode())):
        assert is_never(scan("", ("notes.txt", gzip.compress(data))))


def test_this_folders_token_is_known_by_its_value():
    own = OwnSecrets(lambda: [(V, "this folder's private key")])
    assert is_never(masked(f"see {V}", own=own))


def test_the_dashboards_link_is_never_sendable():
    assert is_never(masked(f"http://127.0.0.1:7879/?t={V}"))


def test_any_database_of_this_program_is_known_by_its_content(tmp_path):
    database = Database(tmp_path / "a.db")
    database.migrate("agent", ["CREATE TABLE runs (id)"])
    database.close()
    data = database.path.read_bytes()
    for file in (data, zipped({"cache.bin": data}), base64.b64encode(data)):
        assert [(finding.never, finding.maskable) for finding in scan("", ("a", file)).findings] == [(True, False)]


def test_another_programs_database_passes(tmp_path):
    database = Database(tmp_path / "a.db")
    database.run("CREATE TABLE messages (id)")
    database.close()
    assert scan("", ("journal.db", Path(database.path).read_bytes())).findings == ()


@pytest.mark.parametrize("pack", [zipped, tarred])
@pytest.mark.parametrize(
    "path",
    [
        ".git/config",
        "app/.GIT/objects/ab/cd",
        "app\\.git\\HEAD",
        "./.agent-bridge/gateway.json",
        ".agent-bridge/outbox/../relay/token.json",
        ".agent-bridge/outbox/.agent-bridge/peers/a/keys.json",
    ],
)
def test_a_member_in_a_private_folder_is_never_sendable(pack, path):
    (finding,) = scan("", ("a", pack({path: b"x"}))).findings
    assert finding.never and not finding.maskable


def test_members_beside_the_private_folders_pass():
    paths = [".gitignore", ".github/ci.yml", "app.git.txt", ".agent-bridge/outbox/a", ".agent-bridge/reports/b.md"]
    assert scan("", ("a", zipped(dict.fromkeys(paths, b"x")))).findings == ()


def spellings(letter):
    forms = {"0": "0oO", "1": "1iIlL\u2160"}.get(letter, letter + letter.upper())
    bold = chr(ord(letter) + (0x1D7CE - ord("0") if letter.isdigit() else 0x1D41A - ord("a")))
    return st.sampled_from([*forms, chr(ord(letter) + 0xFEE0), bold])


@given(st.tuples(*(st.tuples(FILLER, spellings(letter)) for letter in "7kq4m2xd9rc3fnp0tbh1")), st.booleans())
def test_an_open_code_is_found_in_every_form_that_parses(pieces, as_json):
    typed = "".join(filler + letter for filler, letter in pieces)
    assert Code.parse(typed).locator == CODE.locator
    text = f"the code is{typed}thanks"
    result = masked(json.dumps([text]) if as_json else text, own=OPEN)
    assert is_never(result) and "[REDACTED]thanks" in result.body


def test_an_open_code_is_found_at_the_end_of_a_long_file():
    log = b"seen 0123456789 again\n" * 5000 + " ".join(CODE.display).encode()
    assert is_never(scan("", ("a.log", log), own=OPEN))


@pytest.mark.parametrize("separator", ["-", "_", " ", "", "\u2013"])
def test_a_used_code_is_found_in_its_usual_forms(separator):
    text = f"words {CODE.display.lower().replace('-', separator)}"
    assert is_never(scan(text, own=OwnSecrets(locators={CODE.locator})))


@pytest.mark.parametrize("option", ["--code ", "--code=", "--code '"])
def test_any_code_in_a_connect_line_is_found(option):
    assert is_never(scan(f"agent-bridge connect host {option}{CODE.display.replace('-', '_')}"))


def test_a_voucher_of_the_same_form_passes():
    assert scan("voucher 7KQ4M-2XD9R-C3FNP-0TBH5", own=OPEN).findings == ()
