"""Which texts hold a secret, and what masking leaves of them."""

import base64
import json
import subprocess
import sys

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import pkcs12

from agent_bridge.client.guards.scanner.detectors import token_list

from .helpers import masked, scan
from .samples import HARMLESS, SECRETS, V, fill


@pytest.mark.parametrize("template", SECRETS, ids=range(len(SECRETS)))
def test_a_secret_is_masked_in_text_and_in_json(template):
    secret, values = fill(template)
    text = f"first line\n{secret}"
    in_json = json.dumps({"log": text, "n": 1})
    for body in (text, in_json, json.dumps([in_json])):
        result = masked(body)
        assert [value for value in values if value[:8] in result.body or value[-8:] in result.body] == []
    assert json.loads(json.loads(result.body)[0])["n"] == 1


@pytest.mark.parametrize("template", HARMLESS, ids=range(len(HARMLESS)))
def test_ordinary_text_passes(template):
    text, _ = fill(template)
    assert scan(text, ("log.txt", json.dumps(text).encode())).findings == ()


def test_a_finding_gives_its_place_kind_and_value():
    key = "AKIA" + V[:16].upper()
    (finding,) = scan(f"one\ntwo {key}").findings
    assert finding[:3] == ("the body, line 2", "an AWS access key", key)


def test_a_short_password_in_a_url_is_masked_only_there():
    assert masked("pw: postgres://admin:pw@db").body == "pw: postgres://admin:[REDACTED]@db"


@pytest.mark.parametrize("token", ["dop_v1_" + "3f9a07c1" * 8, "pul-" + "3f9a07c1e5" * 4, "lin_api_" + V + "a1b2"])
def test_a_format_of_the_public_list_is_found_by_its_prefix_alone(token):
    assert masked(f"saw ({token}), twice").body == "saw ([REDACTED]), twice"


def test_every_rule_of_the_public_list_compiles_and_has_a_group_to_mask():
    rules = token_list._load().rules
    assert len(rules) > 150 and all(token_list._compiled(rule.regex).groups for rule in rules)


def test_an_ordinary_message_loads_no_matching_library():
    program = (
        "import sys; from agent_bridge.client.guards import scanner;"
        "scanner.scan('The token refresh in AuthenticationService gives 401.', '', (), scanner.OwnSecrets());"
        "print({'re2', 'ahocorasick_rs', 'zipfile', 'tarfile'} & (set(sys.modules) - before))"
    )
    program = f"import sys; before = set(sys.modules); {program}"
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "set()"


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("start", ["─", "─" * 200, "一", "П", "“", "a", "日本語のログ" * 30])
def test_utf_16_with_no_mark_is_searched_whatever_it_starts_with(start, encoding):
    (file,) = masked("", ("log.txt", f"{start} done\ntoken ghp_{V}\n".encode(encoding))).files
    assert V.encode(encoding) not in file.data


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32"])
def test_a_masked_har_file_is_valid_json_with_everything_else_intact(encoding):
    def har(value):
        headers = [
            {"name": "authorization", "value": f"Bearer {value}"},
            {"value": f"a={value}; b={value}", "name": "Cookie"},
            {"name": "Accept", "value": "*/*"},
        ]
        response = {
            "headers": [{"name": "Set-Cookie", "value": f"sid={value}; Path=/; SameSite=Lax"}],
            "cookies": [{"name": "sid", "value": value, "path": "/"}],
            "content": {"text": json.dumps({"error": "no [cookie]", "value": "kept"})},
        }
        return {"log": {"entries": [{"request": {"headers": headers}, "response": response}]}}

    (file,) = masked("", ("a.har", json.dumps(har(f"{V}/=="), indent=2).encode(encoding))).files
    assert json.loads(file.data) == har("[REDACTED]")


def test_json_that_masking_would_break_is_not_maskable():
    (finding,) = scan("", ("a.har", b'{"authorization": 12345678901234567890}')).findings
    assert not finding.maskable


def test_a_value_that_ends_in_a_backslash_leaves_json_valid():
    assert json.loads(masked(json.dumps({"a": f'secret = "{V}\\', "b": 1})).body)["b"] == 1


def test_a_quoted_password_is_masked_whole_though_it_has_a_quote():
    assert json.loads(masked(json.dumps({"db_password": f'{V[:9]}"{V[9:18]}'})).body) == {"db_password": "[REDACTED]"}


@pytest.mark.parametrize("name", [".env", ".env.local", "prod.env"])
def test_a_env_file_keeps_only_its_names(name):
    (file,) = masked("", (name, b"# was: hunter2\nexport PLAIN=abc\r\nEMPTY=\nMULTI='one\ntwo=='\n")).files
    assert file.data == b"[REDACTED]\nexport PLAIN=[REDACTED]\r\nEMPTY=\nMULTI=[REDACTED]\n[REDACTED]\n"


def test_a_env_template_passes():
    assert scan("", (".env.example", b"PORT=3000\nAPI_KEY=\n")).findings == ()


def test_a_binary_file_keeps_its_length():
    (file,) = masked("", ("core", b"\x89\0\xff ghp_" + V.encode() + b" \xfe\0")).files
    assert file.data == b"\x89\0\xff " + b"*" * 40 + b" \xfe\0"


def key_stores():
    key = ec.derive_private_key(2**200 + 12345, ec.SECP256R1())
    plain = serialization.NoEncryption()
    return [
        pkcs12.serialize_key_and_certificates(b"a", key, None, None, serialization.BestAvailableEncryption(b"x")),
        key.private_bytes(serialization.Encoding.DER, serialization.PrivateFormat.PKCS8, plain),
        key.private_bytes(serialization.Encoding.DER, serialization.PrivateFormat.TraditionalOpenSSL, plain),
        bytes.fromhex("feedfeed 00000002 00000001 00000001 300e060a2b060104012a021101010500"),
    ]


@pytest.mark.parametrize("index", range(4))
def test_a_key_store_is_found_and_cannot_be_masked(index):
    (finding,) = scan("", ("release.bin", key_stores()[index])).findings
    assert "key store" in finding.kind and not finding.maskable


def test_a_key_store_in_base64_is_masked():
    assert masked(f"blob: {base64.b64encode(key_stores()[0]).decode()}").body == "blob: [REDACTED]"
