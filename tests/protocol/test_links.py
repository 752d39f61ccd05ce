"""Finding a link in what was pasted."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent_bridge.protocol import links
from agent_bridge.protocol.address import candidate_addresses, parse_address
from agent_bridge.protocol.errors import BridgeError
from tests.support.links import broken_everywhere, mangled

CODE = "7KQ4M-2XD9R-C3FNP-0TBH5"
OTHER_CODE = "DM9S7-H1VZE-4F823-553HH"
ADDRESS = "https://relay.example.com/team-a"
LINK = f"{ADDRESS}/#{CODE}"
FORMS = mangled(ADDRESS, CODE)


def read(text, code=None):
    link = links.read(text, code)
    return str(parse_address(link.address)), link.code.display


def refusal(text, code=None):
    with pytest.raises(BridgeError) as raised:
        links.read(text, code)
    assert "2XD9R" not in str(raised.value).upper()
    return raised.value.code


@pytest.mark.parametrize("form", FORMS)
def test_a_link_is_read_in_each_form(form):
    for address in (ADDRESS, "http://192.168.1.20:7878", "http://[fd77::1]:7878", "https://a-b.ngrok-free.dev"):
        text = mangled(address, CODE)[form]
        assert read(text) == (address, CODE)
        assert str(parse_address(links.address_in(text))) == address
        assert links.may_hold_code(text)


@pytest.mark.parametrize("form", ["plain", "%23", "tracking before", "Safe Links", "Teams", "Google"])
def test_a_line_may_break_anywhere(form):
    for address in (ADDRESS, "http://[fd77::1]:7878"):
        for text in broken_everywhere(mangled(address, CODE)[form]):
            assert read(text) == (address, CODE), text


def test_a_space_in_an_address_never_gives_another_host():
    for place in range(1, LINK.index("/team-a")):
        assert refusal(f"{LINK[:place]} {LINK[place:]}")


@pytest.mark.parametrize("text", [f"x.ts.net/#{CODE}", f"<x.ts.net#{CODE}>", f"agent-bridge connect x.ts.net/#{CODE}"])
def test_a_link_that_lost_its_scheme_keeps_its_name_bare(text):
    assert links.read(text).address.rstrip("/") == "x.ts.net"


@pytest.mark.parametrize(
    "line",
    [
        f"agent-bridge connect {ADDRESS} --code {CODE} --role mobile.",
        f"agent-bridge connect {ADDRESS} --role=mobile \\\n  --code {CODE}",
        f"/agent-bridge {ADDRESS} --code {CODE} --role mobile",
        f'agent-bridge connect "{LINK}" \u2013role mobile',
    ],
)
def test_a_pasted_line_keeps_its_role(line):
    assert links.read(line).role == "mobile"


def test_a_connect_line_whose_address_slack_has_labelled_is_read():
    link = links.read(f"agent-bridge connect <{ADDRESS}|relay.example.com> --code {CODE} --role qa")
    assert (link.address, link.role) == (ADDRESS, "qa")


@pytest.mark.parametrize("letter", "ilo")
def test_a_letter_typed_for_a_digit_after_a_line_break_is_no_cut(letter):
    whole = links.code_in(f"3FM9R-DS2V7-M3YR9-TRQ{letter}Y")
    assert links.read(f"{ADDRESS}/#3FM9R-DS2V7-M3YR9-\nTRQ{letter}Y").code.locator == whole.locator


def test_a_role_elsewhere_in_the_text_is_not_the_links():
    assert links.read(f'connect takes --role NAME:\nagent-bridge connect "{LINK}"\nor add --role qa').role is None


@pytest.mark.parametrize("text", ["https://bit.ly/3xYz", "https://urldefense.proofpoint.com/v2/url?u=https-3A__x"])
def test_a_shortener_or_checker_that_hides_the_link_is_named_as_the_cause(text):
    with pytest.raises(BridgeError, match="shortener"):
        links.read(text)


def test_a_link_that_lost_its_code_or_part_of_it_is_told_apart():
    lost = [ADDRESS, f"{ADDRESS}/#", f"<{ADDRESS}/>", FORMS["Safe Links"].replace(f"%23{CODE}", ""), ""]
    assert {refusal(text) for text in lost} == {"usage"}
    assert {refusal(text) for text in (LINK[:-1], LINK[:-6], LINK + "X", LINK[:-1] + "U")} == {"bad_code"}
    assert {refusal(LINK[:-6] + words) for words in (" thank you", "\nThank you")} == {"bad_code"}


@pytest.mark.parametrize(
    "text", [CODE, f"Join here: relay.example.com/#{CODE}", f"{ADDRESS}/ #{CODE}", f"Hi\nrelay.example.com/#{CODE}"]
)
def test_a_whole_code_with_no_clear_address_is_not_called_damaged(text):
    with pytest.raises(BridgeError, match="has a code, but no address"):
        links.read(text)


def test_links_that_differ_are_refused():
    assert refusal(f"[{LINK}](https://other.example.com/#{CODE})") == "several_links"
    assert refusal(f"{LINK} or {ADDRESS}/#{OTHER_CODE}") == "several_links"


LABELLED = pytest.mark.parametrize("markup", ["<{target}|{label}>", "[{label}]({target})"])


@LABELLED
@pytest.mark.parametrize("label", ["https://relay.example.com", "Relay.example.com", "relay"])
def test_a_connect_line_whose_address_has_a_label_is_read(markup, label):
    address = markup.format(target="https://relay.example.com", label=label)
    link = links.read(f"agent-bridge connect {address} --code {CODE} --role mobile")
    assert (link.address, link.code.display, link.role) == ("https://relay.example.com", CODE, "mobile")


@LABELLED
@pytest.mark.parametrize("target", ["other.example.com", "relay.example.com.example.org", "relay.example.com:8443"])
@pytest.mark.parametrize("label", ["https://relay.example.com", "relay.example.com"])
def test_a_connect_line_whose_label_shows_another_address_is_refused(markup, target, label):
    address = markup.format(target=f"https://{target}", label=label)
    assert refusal(f"agent-bridge connect {address} --code {CODE}") == "several_links"


@LABELLED
def test_a_label_with_another_code_is_refused_before_a_flag_too(markup):
    address = markup.format(target=LINK, label=f"{ADDRESS}/#{OTHER_CODE}")
    assert refusal(f"agent-bridge connect {address} --role mobile") == "several_links"


def test_a_wrapper_that_does_not_hold_the_link_is_never_the_address():
    wrapper = "https://statics.teams.cdn.office.net/evergreen-assets/safelinks/1/atp-safelinks.html"
    assert refusal(f"{wrapper}#{CODE}") == refusal(wrapper, CODE) == "bad_address"
    assert refusal(f"https://www.google.com/url?sa=D#{CODE}") == "bad_address"
    assert refusal(f"https://protect-eu.mimecast.com/s/AbC?domain=relay.example.com#{CODE}") == "bad_address"
    assert refusal(f"https://t.co/abc#{CODE}") == "bad_address"


def test_a_separate_code_goes_with_any_form_of_address():
    for text in (ADDRESS, LINK, LINK[:-7], f"<{ADDRESS}|relay>", FORMS["Safe Links"].replace(f"%23{CODE}", "")):
        assert read(text, OTHER_CODE) == (ADDRESS, OTHER_CODE), text
    assert read(ADDRESS, LINK) == (ADDRESS, CODE)


@pytest.mark.parametrize(
    "text", ["http://name@relay.example.com", "ftp://relay", "a b", "http://a:99999", "x" * 30_000]
)
def test_what_is_no_address_is_still_refused(text):
    assert refusal(text, CODE) == "bad_address"


@given(st.lists(st.sampled_from([*FORMS.values(), *"#%?&=\n <>[]():/\ud800", "http://", "url=", CODE]), max_size=6))
def test_any_text_gives_a_link_or_an_error_of_ours(pieces):
    try:
        assert links.read("".join(pieces)).code.display
    except BridgeError as error:
        assert "2XD9R" not in str(error)


def test_a_parsers_complaint_loses_its_codes_and_nothing_else():
    for typed in (LINK, LINK.lower(), CODE, CODE[6:], CODE.replace("-", " "), FORMS["Safe Links"], FORMS["en dashes"]):
        assert "C3FNP" not in links.without_codes(f"Got unexpected extra argument ({typed})").upper()
    harmless = "Got unexpected extra arguments (#login-v2 hello world again there first-round-tests)"
    assert links.without_codes(harmless) == harmless


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        ("x.ts.net", ["http://x.ts.net:7878", "https://x.ts.net"]),
        ("laptop/bridge", ["http://laptop:7878/bridge", "https://laptop/bridge"]),
        ("x.ts.net:7878", ["http://x.ts.net:7878"]),
        ("http://x.ts.net", ["http://x.ts.net"]),
        ("a.ngrok-free.dev", ["https://a.ngrok-free.dev"]),
        ("192.168.1.20", ["http://192.168.1.20:7878"]),
        ("fd77::1", ["http://[fd77::1]:7878"]),
    ],
)
def test_only_a_bare_name_has_a_second_address(typed, expected):
    assert list(map(str, candidate_addresses(typed))) == expected
