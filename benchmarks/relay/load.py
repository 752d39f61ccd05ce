"""Load on bare sockets. Requests are made before the clock starts, so that the client costs both servers the same."""

import asyncio
import os
import socket
import time

import httpx

from agent_bridge import Bridge
from agent_bridge.protocol import request
from agent_bridge.protocol.message import Content
from agent_bridge.protocol.wire import Call
from tests.support.cast import NOW, Cast
from tests.support.team import TOKEN, http_request

BODY = os.urandom(1024).hex()


async def connect(port):
    return await asyncio.open_connection("127.0.0.1", port)


async def exchange(connection, data):
    """The reply's body, and when it came."""
    reader, writer = connection
    writer.write(data)
    head = await reader.readuntil(b"\r\n\r\n")
    body = await reader.readexactly(int(head.split(b"content-length: ")[1].split(b"\r")[0]))
    assert head[9:12] == b"200", body
    return body, time.perf_counter()


def plain(method, path, body=""):
    return f"{method} {path} HTTP/1.1\r\nHost: x\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode()


async def floor_wakes(port, rounds):
    sender, listener, box, seq, seconds = await connect(port), await connect(port), os.urandom(4).hex(), 0, []
    for _ in range(rounds):
        waiting = asyncio.create_task(exchange(listener, plain("GET", f"/{box}?after={seq}")))
        await asyncio.sleep(0.002)
        start = time.perf_counter()
        seq = int((await exchange(sender, plain("POST", f"/{box}", BODY)))[0])
        seconds.append((await waiting)[1] - start)
    return seconds


async def per_second(port, requests):
    """`requests` has a list for each connection."""

    async def send_all(connection, some):
        for data in some:
            await exchange(connection, data)

    senders = [send_all(await connect(port), some) for some in requests]
    start = time.perf_counter()
    await asyncio.gather(*senders)
    return sum(map(len, requests)) / (time.perf_counter() - start)


class Crowd:
    """A private bridge whose peers exist only as keys in this process."""

    def __init__(self, relay, size):
        name = os.urandom(4).hex()
        self.port, self.roles = relay.port, [f"{name}-{n}" for n in range(size)]
        self.cast = cast = Cast(*self.roles, host=f"{name}-host", observer=False)
        first = Call(entries=(cast.raws[0],), proof=request.creation_proof(TOKEN, cast.roster.bridge_id))
        httpx.post(f"{relay.address}/v1/create", content=first.encode(), trust_env=False).raise_for_status()

        async def upload():
            connection = await connect(relay.port)
            for n in range(1, len(cast.raws), 50):
                call = Call(n, entries=tuple(cast.raws[n : n + 50]))
                await exchange(connection, self.request(f"{name}-host", "append", call))

        asyncio.run(upload())

    def request(self, role, operation, call):
        return http_request(self.cast[role], self.cast.roster.bridge_id, operation, call.encode())

    def send(self, sender, to):
        content = Content("question", BODY, NOW).encode()
        _, raw, wraps = self.cast.mail(sender, to, body=os.urandom(8).hex(), plaintext=content)
        # A peer asks for its own presence with each send.
        call = Call(len(self.cast.raws), envelope=raw, wraps=wraps, presence=True, about=(self.cast[sender].peer_id,))
        return self.request(sender, "send", call)

    def listen(self, role):
        connection = socket.create_connection(("127.0.0.1", self.port), timeout=30)
        connection.sendall(self.request(role, "poll", Call(len(self.cast.raws), listening=True)))
        assert connection.recv(4096)[9:12] == b"200"
        return connection


def wake(sender, data, listener):
    """Seconds from a send until its envelope is out of the listener's socket. Heartbeats come there too."""
    start = time.perf_counter()
    sender.sendall(data)
    while len(listener.recv(65536)) < len(BODY):
        pass
    seconds = time.perf_counter() - start
    assert sender.recv(65536)[9:12] == b"200"
    return seconds


def take_each(folder, pipe):
    with Bridge.open(folder) as reader, reader.listen() as listener:
        while True:
            batch, now = listener.take(timeout=60), time.perf_counter()
            listener.confirm(batch)
            pipe.send(now)
