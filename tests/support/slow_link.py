"""A loopback link to a relay with a limited rate, which all of its connections share, as on a real one."""

import socket
import threading
import time
from contextlib import suppress

PIECE_BYTES = 2048


class SlowLink:
    def __init__(self, world, upstream_port):
        self.down_rate = None
        """Bytes a second towards the peer. None is no limit."""
        self.up_rate = None
        self.downloaded = 0
        self._upstream_port = upstream_port
        self._turns = {"down": threading.Lock(), "up": threading.Lock()}
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.address = f"http://127.0.0.1:{self._listener.getsockname()[1]}"
        threading.Thread(target=self._accept, daemon=True).start()
        world.closers.append(self.close)

    def close(self):
        with suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                peer, _ = self._listener.accept()
                threading.Thread(target=self._carry, args=(peer,), daemon=True).start()

    def _carry(self, peer):
        with suppress(OSError), peer, socket.create_connection(("127.0.0.1", self._upstream_port)) as relay:
            up = threading.Thread(target=self._pass_on, args=(peer, relay, "up"), daemon=True)
            up.start()
            self._pass_on(relay, peer, "down")
            up.join()

    def _pass_on(self, source, target, way):
        with suppress(OSError):
            while piece := source.recv(PIECE_BYTES):
                if rate := getattr(self, f"{way}_rate"):
                    with self._turns[way]:
                        time.sleep(len(piece) / rate)
                    # Without this, the thread that has just had its turn would take the next one too.
                    time.sleep(0.001)
                target.sendall(piece)
                self.downloaded += len(piece) if way == "down" else 0
        for end in (source, target):
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)
