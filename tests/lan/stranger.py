"""A stand-in for a machine that repeats old announcements and has taken the relay's old address.

It answers every query at once with all the announcements that it has heard, takes connections to port 7878, and then
serves nothing. It logs what it gets. Run it only in a namespace, as `network.Stranger` does.
"""

import json
import selectors
import socket
import sys

GROUP = ("224.0.0.251", 5353)


def main(address, log_path):
    multicast = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
    multicast.bind(("", GROUP[1]))
    membership = socket.inet_aton(GROUP[0]) + socket.inet_aton(address)
    multicast.setsockopt(socket.IPPROTO_IP, socket.IP_ADD_MEMBERSHIP, membership)
    multicast.setsockopt(socket.IPPROTO_IP, socket.IP_MULTICAST_IF, socket.inet_aton(address))
    multicast.setsockopt(socket.IPPROTO_IP, socket.IP_MULTICAST_LOOP, 0)
    server = socket.create_server(("", 7878))
    selector = selectors.DefaultSelector()
    selector.register(multicast, selectors.EVENT_READ)
    selector.register(server, selectors.EVENT_READ)
    announcements = {}

    def log(kind, data):
        with open(log_path, "a") as file:  # noqa: PTH123
            print(json.dumps([kind, data.hex()]), file=file)

    print("ready", flush=True)
    while True:
        for key, _ in selector.select():
            ready = key.fileobj
            if ready is server:
                selector.register(server.accept()[0], selectors.EVENT_READ)
            elif ready is not multicast:
                if data := ready.recv(65536):
                    log("request", data)
                else:
                    selector.unregister(ready)
            elif (packet := multicast.recv(9000))[2] & 0x80:
                log("response", packet)
                announcements[packet] = None
            else:
                log("query", packet)
                for announcement in announcements:
                    multicast.sendto(announcement, GROUP)


if __name__ == "__main__":
    main(*sys.argv[1:])
