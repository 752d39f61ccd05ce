"""Binary property lists are searched by key, and still open after masking."""

import plistlib

import pytest

from agent_bridge.client.guards.scanner import MASK, detectors
from tests.support.samples import GITHUB_TOKEN

from .helpers import masked, scan, unpacked, zipped
from .samples import V


def packed(content):
    return plistlib.dumps(content, fmt=plistlib.FMT_BINARY, sort_keys=False)


def after_masking(content):
    (file,) = masked("", ("defaults.plist", packed(content))).files
    return plistlib.loads(file.data)


def test_strings_and_data_are_masked_and_the_rest_stays():
    def settings_with(token, github):
        return {"launches": 4, "session": {"authToken": token, "apiKey": token.encode()}, "seen": [github, "dark"]}

    assert after_masking(settings_with(V, GITHUB_TOKEN)) == settings_with(MASK, MASK)


@pytest.mark.parametrize("value", ["text", 1, [], b"\0"])
def test_a_key_is_masked_beside_a_secret_value(value):
    assert after_masking({GITHUB_TOKEN: value, "authToken": V[::-1]}) == {MASK: value, "authToken": MASK}


def test_a_key_that_copies_a_secret_is_masked():
    assert after_masking({"authToken": V, "owners": {V: "ana"}}) == {"authToken": MASK, "owners": {MASK: "ana"}}


def test_keys_that_are_masked_alike_keep_their_entries():
    assert after_masking({GITHUB_TOKEN: 1, f"ghp_{V[::-1]}": 2}) == {MASK: 1, f"{MASK} 2": 2}


@pytest.mark.parametrize(
    "password",
    [
        f"{V[:12]} horse {V[12:24]}",
        f"my {V[:14]}",
        f"{V[:6]},user={V[6:16]};",
        f"{V[:5]};{V[5:12]},x",
        "Blue Kettle 2031!",
    ],
)
def test_a_password_with_spaces_or_separators_is_masked_whole(password):
    assert after_masking({"dbPassword": password}) == {"dbPassword": MASK}


@pytest.mark.parametrize("label", ["Enter your password", "At least 8 characters", "SHA256 of the file", "S3 or EC2"])
def test_a_label_under_a_passwords_key_passes(label):
    data = packed({"dbPassword": label, "password": label})
    result = scan("", ("Localizable.strings", data))
    assert result.findings == ()
    assert result.files[0].data == data


def test_many_repeated_strings_do_not_hide_a_value_from_its_key():
    rows = [{"id": number, "note": "a long remark " * 200} for number in range(300)]
    assert after_masking({"rows": rows, "authToken": V}) == {"rows": rows, "authToken": MASK}


def test_a_long_string_is_judged_under_each_key():
    assert after_masking({"last": V * 3, "authToken": V * 3}) == {"last": MASK, "authToken": MASK}


def test_the_detectors_do_not_run_once_for_each_string(monkeypatch):
    searched = []
    monkeypatch.setattr(detectors, "find", lambda view: searched.append(view) or ())
    scan("", ("a.plist", packed({f"item {number}": f"text {number}" for number in range(500)})))
    assert len(searched) < 20


def test_an_archive_in_a_list_is_masked():
    result = after_masking({"logs": zipped({"app.log": GITHUB_TOKEN})})
    assert unpacked(result["logs"]) == {"app.log": MASK.encode()}


def test_a_list_that_cannot_be_rebuilt_is_not_maskable():
    # A key that is data can be read, but not written.
    data = packed({"odd": 1, "authToken": V}).replace(b"\x53odd", b"\x43odd")
    findings = scan("", ("a.plist", data)).findings
    assert findings and not any(finding.maskable for finding in findings)
