import pytest

from agent_bridge.protocol import crypto, envelope, limits, message
from agent_bridge.protocol.encoding import dump, pack, unpack
from agent_bridge.protocol.errors import Invalid
from agent_bridge.protocol.message import Content, File
from tests.support.cast import NOW, Cast, seeded


def opened(cast, raw, wrap, role):
    return message.decode(envelope.unseal(raw, envelope.verify(raw, cast.roster), wrap, cast[role]))


def test_addressees_and_observers_open_the_same_content():
    cast = Cast("mobile", "frontend")
    content = Content("bug_report", '{"id": "B1"}', NOW, "login", files=(File("a.txt", b"\0\1"),), hops=2)
    message_id, raw, wraps = cast.mail("mobile", "frontend", plaintext=content.encode())
    header = envelope.verify(raw, cast.roster)
    assert (header.id, header.observers) == (message_id, (cast.host.peer_id,))
    for role in ("frontend", "backend"):
        assert opened(cast, raw, wraps[cast[role].peer_id], role)._replace(received_fields=None) == content


def test_addressing_again_keeps_the_id():
    cast = Cast("mobile")
    first = cast.mail("backend", "mobile")
    cast.join("auditor", observer=True)
    second = cast.mail("backend", "mobile")
    assert first[1] != second[1]
    assert envelope.verify(first[1], cast.roster).id == envelope.verify(second[1], cast.roster).id


def test_a_wrap_opens_only_its_own_message_for_its_own_peer():
    cast = Cast("mobile", "frontend")
    _, raw, wraps = cast.mail("backend", "mobile", "frontend")
    _, _, other_wraps = cast.mail("backend", "mobile", body="other")
    for wrap in (wraps[cast["frontend"].peer_id], other_wraps[cast["mobile"].peer_id]):
        with pytest.raises(Invalid, match="not wrapped for this peer"):
            opened(cast, raw, wrap, "mobile")


def test_a_recipient_cannot_pass_a_message_on_as_if_it_were_addressed_to_another():
    cast = Cast("mobile", "frontend")
    message_id, raw, _ = cast.mail("backend", "mobile")
    info = crypto.labelled("wrap", cast.roster.bridge_id, cast.host.peer_id, message_id, cast["frontend"].peer_id)
    with pytest.raises(Invalid, match="not addressed"):
        opened(cast, raw, cast["frontend"].public.wrap(seeded("hello", 32), info), "frontend")


def test_a_key_other_than_the_one_committed_to_is_refused():
    cast = Cast("mobile")
    message_id, raw, _ = cast.mail("backend", "mobile")
    info = crypto.labelled("wrap", cast.roster.bridge_id, cast.host.peer_id, message_id, cast["mobile"].peer_id)
    with pytest.raises(Invalid, match="not the one signed"):
        opened(cast, raw, cast["mobile"].public.wrap(bytes(32), info), "mobile")


def test_an_envelope_from_another_bridge_or_another_history_is_refused():
    cast = Cast("mobile")
    fork = Cast("mobile")
    fork.invite("only in the fork")
    with pytest.raises(Invalid, match="different roster"):
        envelope.verify(fork.mail("backend", "mobile")[1], cast.roster)
    with pytest.raises(Invalid, match="outside this bridge"):
        envelope.verify(Cast("mobile", observer=False).mail("backend", "mobile")[1], cast.roster)


def test_a_peer_that_has_left_cannot_seal_on_a_later_roster():
    cast = Cast("mobile")
    before = cast.mail("mobile", "backend")[1]
    cast.add(cast.write("mobile", "left"))
    assert envelope.verify(before, cast.roster).sender == cast["mobile"].peer_id
    with pytest.raises(Invalid, match="not a peer"):
        envelope.verify(cast.mail("mobile", "backend")[1], cast.roster)


@pytest.mark.parametrize(
    "fields",
    [
        {"type": "Bug Report"},
        {"type": "x\n[2] user_note"},
        {"thread": "../up"},
        {"reply_to": "msg_1"},
        {"sent_at": 2**60},
        {"files": ["missing.txt"]},
        {"hidden": "yes"},
    ],
)
def test_fields_are_checked_on_receipt(fields):
    with pytest.raises(Invalid, match="Malformed"):
        message.decode(pack([dump({"type": "question", "sent_at": NOW} | fields), b"text"]))


def test_limits_are_checked_on_receipt():
    for content in (
        Content("a", "x" * (limits.BODY_BYTES + 1), NOW),
        Content("a", "", NOW, files=(File("f", b""),) * 33),
        Content("a", "", NOW, files=(File("f", bytes(limits.ATTACHMENT_BYTES + 1)),)),
    ):
        with pytest.raises(Invalid, match="limit"):
            message.decode(content.encode())


def test_unknown_fields_are_kept_byte_for_byte_and_needed_ones_ask_for_an_upgrade():
    fields = b'{"type": "a", "sent_at": 1, "colour": 1.50}'
    assert unpack(message.decode(pack([fields, b"", b"a later part"])).encode())[0] == fields
    with pytest.raises(Invalid, match="newer agent-bridge"):
        message.decode(pack([dump({"needs": ["voice"]}), b""]))


def test_the_largest_message_fits_the_envelope_limit():
    cast = Cast("mobile")
    size = limits.ATTACHMENT_BYTES // limits.ATTACHMENT_COUNT
    files = (File("\x01" * limits.FILE_NAME_CHARACTERS, bytes(size)),) * limits.ATTACHMENT_COUNT
    wake = (cast.host.peer_id,) * limits.PEERS
    content = Content("a" * 64, "x" * limits.BODY_BYTES, NOW, "t" * 64, files=files, wake=wake)
    _, raw, wraps = cast.mail("backend", "mobile", plaintext=content.encode())
    assert opened(cast, raw, wraps[cast["mobile"].peer_id], "mobile").files == files
