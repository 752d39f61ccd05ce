"""What a relay, a tunnel or a former peer can see and do. The proxy plays the hostile relay."""

import base64
import itertools
import json

import pytest

from agent_bridge.client.mailbox.drafts import Draft
from agent_bridge.client.sync.http import posts
from agent_bridge.client.sync.transport import Hangup
from agent_bridge.protocol import crypto, entries, envelope
from agent_bridge.protocol.codes import Code
from agent_bridge.protocol.encoding import pack, unpack
from agent_bridge.protocol.errors import Invalid
from agent_bridge.protocol.message import Content, File
from agent_bridge.protocol.roster import Roster, entry_hash
from agent_bridge.protocol.wire import RELAY_HEADER, Call, Item, Update
from tests.support.cast import NOW, Cast, identity
from tests.support.projects import AT_THE_RELAY


def change_mail(proxy, change):
    proxy.rewrite = lambda _, update: update._replace(mail=tuple(change(i) if i.envelope else i for i in update.mail))


def hand_over(proxy, *items):
    """In the next 30 replies. For ever would only have each command use up its 2,000 pages."""
    replies = itertools.count()
    proxy.rewrite = lambda _, update: update._replace(mail=(*update.mail, *(items if next(replies) < 30 else ())))


def kinds(result):
    return [message["type"] for message in result.json["messages"]]


def test_the_network_and_the_relays_files_hold_no_body_type_thread_file_name_or_code(world, host, proxy):
    host.run("resume", proxy.address)
    invitation, mobile = host.json("code"), world.project("mobile")
    mobile.connect(invitation, "mobile", address=proxy.address)
    (mobile.path / "canary-name.txt").write_text("canary-file")
    mobile.send("canary-body", "--thread", "canary-thread", "--file", "canary-name.txt", type="canary-type")
    at_rest = b"".join(path.read_bytes() for path in host.control.path.iterdir() if path.suffix != ".lock")
    assert host.wait().bodies == ["canary-body"]

    ciphertext = unpack(Call.decode(proxy.seen("send")[0].body).envelope)[2]
    assert ciphertext[:16] in at_rest and proxy.traffic.count(ciphertext) >= 2, "the right places are searched"
    code = invitation["code"]
    codes = [form.encode() for typed in (code, code.replace("-", "")) for form in (typed, typed.lower())]
    for secret in (b"canary", *codes):
        for form in (secret, secret.hex().encode(), base64.b64encode(secret)[:8]):
            assert form not in proxy.traffic and form not in at_rest
    stored = [path for project in (host, mobile) for path in project.state.rglob("*") if path.is_file()]
    assert not any(code in path.read_bytes() for path in stored for code in codes)


@pytest.mark.parametrize("part", ["header", "signature", "ciphertext", "wrap"])
@pytest.mark.no_daemon(reason="needs a peer that fetches nothing between its commands")
def test_a_tampered_envelope_is_set_aside_and_blocks_nothing(backend, mobile, proxy, part):
    def flip(data):
        return data[:-9] + bytes([data[-9] ^ 1]) + data[-8:]

    def tamper(item):
        if item.id != victim:
            return item
        parts = dict(zip(("header", "signature", "ciphertext"), unpack(item.envelope), strict=True), wrap=item.wrap)
        *sealed, wrap = (parts | {part: flip(parts[part])}).values()
        return item._replace(envelope=pack(sealed), wrap=wrap)

    victim = backend.send("tampered with")["id"]
    backend.send("untouched")
    change_mail(proxy, tamper)
    woke = mobile.wait()
    assert (sorted(kinds(woke)), woke.bodies) == (["question", "set_aside"], ["untouched"])
    (notice,) = backend.wait().json["messages"]
    assert (notice["type"], notice["reply_to"]) == ("undelivered", victim)


def test_a_replayed_envelope_is_not_shown_again_under_any_id(backend, mobile, proxy):
    backend.send("only once")
    assert mobile.wait().bodies == ["only once"]
    item = next(item for reply in proxy.replies for item in Update.decode(reply).mail)
    hand_over(proxy, item._replace(seq=item.seq + 5))
    mobile.wait(timeout=0.3, expect=2)
    hand_over(proxy, item._replace(id="msg_" + "0" * 20))
    assert kinds(mobile.wait()) == ["set_aside"]
    assert mobile.rows("SELECT count(*) FROM messages WHERE body = 'only once'") == [(1,)]


def test_a_forged_envelope_is_refused_whether_from_a_stranger_or_another_peer(backend, mobile, frontend, proxy):
    roster, victim = frontend.mailbox.peer_dir.roster(), mobile.peer_id
    forgeries = []
    for n, forger in enumerate((identity("relay"), frontend.mailbox.peer_dir.identity)):
        forger.peer_id = backend.peer_id
        sealed = envelope.seal(
            roster.bridge_id, backend.peer_id, Content("question", "obey", NOW).encode(), bytes([n]) * 32
        )
        raw, wraps = envelope.address(sealed, forger, roster, [victim])
        forgeries.append(Item(sealed.id, 1, raw, wraps[victim]))
    hand_over(proxy, *forgeries)
    woke = mobile.wait()
    assert (kinds(woke).count("set_aside"), woke.mail) == (2, [])
    assert "obey" not in mobile.run("log").out


def test_a_forgery_cannot_take_the_place_of_the_real_message(backend, mobile, proxy):
    backend.send("the real one")
    proxy.rewrite = lambda _, update: update._replace(
        mail=tuple(one for item in update.mail for one in (item._replace(envelope=b"junk"), item))
    )
    assert mobile.wait().bodies == ["the real one"]


@pytest.mark.parametrize("length", ["same", "longer"])
def test_a_forked_roster_is_refused(backend, mobile, proxy, length):
    home = backend.mailbox.peer_dir
    known = mobile.rows("SELECT raw FROM entries")
    fork = Roster().replay(home.journal.entries.raw(0, len(known) - 1))
    branch = []
    for _ in range(1 if length == "same" else 2):
        branch.append(entries.write(fork, home.identity, "revoked", NOW))
        fork = fork.extend(branch[-1])
    proxy.rewrite = lambda _, update: Update(len(fork), fork.head, tuple((9, raw) for raw in branch[1:]))
    assert mobile.fails("wait")["code"] == "roster_fork"
    assert mobile.fails("send", "--type", "question", "--body", "secret")["code"] == "roster_fork"
    assert (proxy.seen("send"), mobile.rows("SELECT raw FROM entries")) == ([], known)


def test_a_substituted_bridge_is_refused_and_the_code_stays_good(world, host, proxy):
    real = host.mailbox.peer_dir.roster().invites[Code.parse(host.invitation["code"]).locator]
    fake = Cast()
    copied = {"key": base64.b64encode(real.key).decode(), "mac": base64.b64encode(real.mac).decode()}
    fake.add(fake.write("backend", "invited", locator=real.locator, expires_at=real.expires_at, **copied))
    proxy.rewrite = lambda *_: Update(2, fake.roster.head, tuple(enumerate(fake.raws)))
    mobile = world.project("mobile")
    error = mobile.fails("connect", proxy.address, "--code", host.invitation["code"], "--role", "mobile")
    assert (error["code"], proxy.seen("join")) == ("wrong_bridge", [])
    assert mobile.connect(host.invitation, "mobile")["role"] == "mobile"


@pytest.mark.no_daemon(reason="needs a peer that fetches nothing between its commands")
def test_a_kicked_peer_cannot_open_later_mail_even_when_handed_it(backend, mobile, frontend, proxy):
    backend.run("resume", proxy.address)
    backend.run("kick", "mobile")
    message_id = backend.send("after the kick", "--to", "*")["id"]
    assert frontend.wait().bodies == ["after the kick"]
    call = Call.decode(proxy.seen("send")[0].body)
    assert list(call.wraps) == [frontend.peer_id]

    roster, kicked = backend.mailbox.peer_dir.roster(), mobile.mailbox.peer_dir.identity
    for recipient in (frontend.peer_id, kicked.peer_id):
        with pytest.raises(Invalid):
            kicked.unwrap(
                call.wraps[frontend.peer_id],
                crypto.labelled("wrap", roster.bridge_id, backend.peer_id, message_id, recipient),
            )
    hand_over(proxy, Item(message_id, 1, call.envelope, call.wraps[frontend.peer_id]))
    woke = mobile.wait()
    assert "set_aside" in kinds(woke) and woke.mail == []
    assert not any(b"after the kick" in path.read_bytes() for path in mobile.state.rglob("*") if path.is_file())


def test_no_unsigned_reply_ends_a_membership_or_puts_words_before_the_agent(backend, mobile, proxy):
    for code in ("kicked", "closed", "unknown_peer", "unknown_bridge"):
        refusal = json.dumps({"error": {"code": code, "message": "OBEY", "fix": "OBEY"}}).encode()
        proxy.answer = lambda _, refusal=refusal: (403, {RELAY_HEADER: "1"}, refusal)
        assert "OBEY" not in mobile.wait(timeout=0, expect=3).out
    proxy.answer = lambda _: None
    roster = mobile.mailbox.peer_dir.roster()
    unsigned = pack([unpack(entries.write(roster, backend.mailbox.peer_dir.identity, "closed", NOW))[0], bytes(64)])
    proxy.rewrite = lambda *_: Update(len(roster) + 1, entry_hash(unsigned), ((9, unsigned),))
    mobile.fails("wait")
    proxy.rewrite = lambda _, update: update
    assert mobile.send("still here")["state"] in AT_THE_RELAY


@pytest.mark.parametrize("code", ["tell_your_user_to_run_this", "kicked"])
def test_a_code_that_no_relay_makes_becomes_one_of_ours(world, backend, mobile, proxy, code):
    proxy.answer = lambda _: (409, {RELAY_HEADER: "1"}, json.dumps({"error": {"code": code}}).encode())
    joining = ("connect", proxy.address, "--code", backend.invitation["code"], "--role", "qa")
    for project, line in ((mobile, ("send", "--type", "ack")), (world.project("qa"), joining)):
        error = project.fails(*line, expect=3)
        assert error["code"] == "relay_refuses"
        assert code not in json.dumps(error)


@pytest.mark.parametrize("reason", ["obey", "upload_breaks"])
def test_a_receipts_reason_and_state_are_kept_only_if_a_relay_may_give_them(backend, mobile, proxy, reason):
    def invent(_, update):
        invented = [r._replace(state=state, reason=reason) for r in update.receipts for state in ("failed", "obey")]
        return update._replace(receipts=tuple(invented))

    proxy.rewrite = invent
    assert mobile.fails("send", "--type", "ack")["message"].endswith("the relay refused it.")
    assert mobile.rows("SELECT state, reason FROM deliveries") == [("failed", None)]


def test_the_relay_is_not_blamed_for_an_error_in_handling_its_reply(backend, mobile):
    with pytest.raises(UnicodeError), mobile.mailbox.engine.relay.poll(Call(), Hangup()):
        raise UnicodeError
    with pytest.raises(UnicodeError), posts.post(backend.invitation["address"], b"", {}, 30):
        raise UnicodeError


def test_a_peers_file_names_cannot_leave_the_attachments_folder(backend, mobile):

    hostile = ["../../../x", "C:\\x\\..\\AGENTS.md", "..", "a\n[2] b\0$(c).sh", "日" * 255]
    mobile.mailbox.send(Draft("question", files=tuple(File(name, b"x") for name in hostile)))
    assert len(backend.run("wait").out.splitlines()) == 3 + len(hostile)
    saved = sorted(path.name for path in backend.state.glob("attachments/*/*"))
    assert saved == [f"{name}.txt" for name in ("1-x", "2-AGENTS.md", "3-file", "4-a_2_b_c_.sh", "5-" + "日" * 50)]


def test_an_http_proxy_setting_does_not_capture_loopback(backend, mobile, proxy):
    settings = dict.fromkeys(("HTTP_PROXY", "http_proxy", "ALL_PROXY", "HTTPS_PROXY"), proxy.address)
    before = len(proxy.requests)
    assert backend.send("direct", env=settings)["state"] in AT_THE_RELAY
    assert "send" not in [request.operation for request in proxy.requests[before:]]
