"""A port on which a connection is sure to fail."""

import socket


def refusing_port(world):
    """Return a loopback port that the test holds and does not listen on, so that no other program can answer there."""
    held = socket.socket()
    world.closers.append(held.close)
    held.bind(("127.0.0.1", 0))
    return held.getsockname()[1]
