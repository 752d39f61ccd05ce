"""The vectors never change: they are what every later version must still read and write."""

import base64
import hashlib
import http.client
import json
import os
import time
from contextlib import closing
from pathlib import Path

from agent_bridge.protocol import blobs, envelope, message, request
from agent_bridge.protocol.codes import Code
from agent_bridge.protocol.encoding import Fields
from agent_bridge.protocol.keys import Identity
from agent_bridge.protocol.roster import Roster
from agent_bridge.protocol.wire import Ack, BlobCall, BlobState, BlobStatus, Call, Update
from tests.protocol import second_client as doc

V = json.loads((Path(__file__).parents[2] / "docs" / "wire-vectors.json").read_text())
BRIDGE = V["roster"]["bridge_id"]
HEADERS = V["request"]["headers"]
b = bytes.fromhex


def test_the_package_matches_the_vectors():
    host, peer = (Identity(b(V[who]["secret"])) for who in ("host", "peer"))
    for who, identity in (("host", host), ("peer", peer)):
        keys = identity.public
        assert [keys.sign.hex(), keys.kem.hex(), keys.peer_id, keys.fingerprint] == list(V[who].values())[1:]
    code = Code.generate(b(V["code"]["random"]))
    assert [code.display, code.locator, code.public_key.hex(), code.mac(BRIDGE).hex()] == list(V["code"].values())[1:]
    roster = Roster()
    for raw in V["roster"]["entries"]:
        roster = roster.extend(b(raw))
    assert roster.hashes == V["roster"]["hashes"]

    sealed = envelope.seal(BRIDGE, peer.peer_id, b(V["message"]["plaintext"]), b(V["message"]["key"]))
    assert sealed.id == V["message"]["id"]
    assert envelope.address(sealed, peer, roster, [host.peer_id])[0].hex() == V["message"]["envelope"]
    (item,) = Update.decode(b(V["reply"])).mail
    content = message.decode(envelope.unseal(item.envelope, envelope.verify(item.envelope, roster), item.wrap, host))
    assert (content.type, content.body, content.files[0].name) == (
        "bug_report",
        '{"id": "B1", "note": "é"}',
        "logcat.txt",
    )

    body = b(V["request"]["body"])
    assert Call.decode(body) == Call(roster=3, acks=(Ack(sealed.id, "read"),), fetch=True)
    assert request.sign(host, BRIDGE, "sync", body, int(HEADERS["bridge-time"]), b(HEADERS["bridge-nonce"])) == HEADERS
    assert request.creation_proof(V["create"]["token"], BRIDGE).hex() == V["create"]["proof"]


def test_the_page_gives_the_vectors():
    host, peer = (doc.Peer(b(V[who]["secret"])) for who in ("host", "peer"))
    assert (host.id, peer.id) == (V["host"]["peer_id"], V["peer"]["peer_id"])
    assert doc.H("fingerprint", host.sign, host.kem)[:16].hex() == V["host"]["fingerprint"].replace(":", "")
    assert doc.base32(b(V["code"]["random"]), 20).upper() == V["code"]["display"].replace("-", "")
    invite = doc.Invite(V["code"]["display"])
    assert (invite.locator, invite.mac(BRIDGE).hex()) == (V["code"]["locator"], V["code"]["mac"])
    entries = [b(raw) for raw in V["roster"]["entries"]]
    payloads = [next(doc.unpack(raw)) for raw in entries]
    assert [host.entry(payloads[0]), host.entry(payloads[1]), peer.entry(payloads[2], invite)] == entries
    assert [doc.H("entry-hash", raw).hex() for raw in entries] == V["roster"]["hashes"]

    sealed = b(V["message"]["envelope"])
    plaintext = b(V["message"]["plaintext"])
    message_id, _, ciphertext = peer.seal(BRIDGE, b(V["message"]["key"]), plaintext)
    assert (message_id, peer.envelope(next(doc.unpack(sealed)), ciphertext)) == (V["message"]["id"], sealed)
    assert host.open(message_id, sealed, b(V["message"]["wrap_for_host"])) == plaintext
    body = b(V["request"]["body"])
    assert host.headers(BRIDGE, "sync", body, HEADERS["bridge-time"], HEADERS["bridge-nonce"]) == HEADERS
    assert (
        doc.MAC(doc.KDF("relay-token", V["create"]["token"].encode()), "create", BRIDGE).hex() == V["create"]["proof"]
    )


def test_the_package_and_the_page_give_the_vectors_of_a_blob():
    vector = V["blob"]
    data = bytes(place % 251 for place in range(vector["listed"]["size"]))
    first, last = doc.seal_blob(b(vector["key"]), data)
    assert (hashlib.sha256(first).hexdigest(), last.hex()) == (vector["first_chunk_sha256"], vector["last_chunk"])
    assert doc.listed_blob("video.mp4", b(vector["key"]), data) == vector["listed"]
    blob = blobs.Blob.read(Fields(vector["listed"]), 1)
    cipher = blobs.ChunkCipher(blob.key, blob.size)
    assert cipher.open(0, first) + cipher.open(1, last) == data and cipher.seal(1, data[2**20 :]) == last
    assert Call.decode(b(vector["put"])).blob == BlobCall(V["peer"]["peer_id"], blob.id, first=1, chunks=(last,))
    assert Update.decode(b(vector["get_reply"])).blob == BlobStatus(BlobState.OPEN, 2, (last,))


def test_a_client_written_from_the_page_joins_a_real_bridge_and_talks(host):
    me = doc.Peer(os.urandom(128))
    invite = doc.Invite(host.invitation["code"])
    now = int(time.time() * 1000)

    def call(operation, *parts, bridge=None):
        body = doc.pack(*parts)
        headers = me.headers(bridge, operation, body, now, os.urandom(16).hex()) if bridge else {}
        with closing(http.client.HTTPConnection("127.0.0.1", host.port, timeout=30)) as connection:
            connection.request("POST", f"/v1/{operation}", body, headers)
            parts = list(doc.unpack(connection.getresponse().read()))
        return json.loads(parts[0]), parts

    found, parts = call("lookup", {"locator": invite.locator})
    first = parts[found["entries"][0]["entry"]]
    bridge = doc.H("entry-hash", first).hex()
    created = json.loads(next(doc.unpack(first)))
    joined = {"kind": "joined", "n": found["length"], "prev": found["head"], "by": me.id, "at": now, "role": "other"}
    joined |= {"name": "Other", "sign": doc.b64(me.sign), "kem": doc.b64(me.kem), "locator": invite.locator}
    entry = me.entry(json.dumps(joined), invite)
    head = call("join", {"locator": invite.locator, "entries": [{"entry": 1}]}, entry)[0]["head"]

    data, blob_key = os.urandom(2**20 + 1), os.urandom(32)
    listed = doc.listed_blob("video.mp4", blob_key, data)
    blob = {"owner": me.id, "id": listed["id"]}
    offer = blob | {"size": len(data), "readers": [created["by"]], "keep_for": [created["by"]]}
    assert call("blob_offer", {"blob": offer}, bridge=bridge)[0]["blob"] == {"state": "open"}
    put = {"blob": blob | {"chunks": [{"chunk": 1}, {"chunk": 2}]}}
    assert call("blob_put", put, *doc.seal_blob(blob_key, data), bridge=bridge)[0]["blob"]["have"] == 2

    key = os.urandom(32)
    hello = {"type": "hello", "sent_at": now, "files": ["note.txt"], "blobs": [listed]}
    message_id, fields, ciphertext = me.seal(bridge, key, doc.pack(hello, "from elsewhere", "a note for old peers"))
    header = json.dumps({"v": 1, "bridge": bridge, "sender": me.id, "head": head, "to": [created["by"]], **fields})
    wrap = me.wrap(bridge, message_id, key, created["by"], base64.b64decode(created["kem"]))
    sending = {"envelope": 1, "wraps": [{"peer": created["by"], "wrap": 2}]}
    assert call("send", sending, me.envelope(header, ciphertext), wrap, bridge=bridge)[0]["seq"]
    assert host.wait().bodies == ["from elsewhere"]
    assert host.api().fetch(message_id)[0].path.read_bytes() == data

    host.send("welcome")
    update, parts = call("sync", {"fetch": True}, bridge=bridge)
    _stub, item = update["mail"]
    assert list(doc.unpack(me.open(item["id"], parts[item["envelope"]], parts[item["wrap"]])))[1] == b"welcome"
    assert [receipt["state"] for receipt in update["receipts"]] == ["read"]
