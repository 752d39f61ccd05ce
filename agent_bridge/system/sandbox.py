"""Whether a coding agent's sandbox is around a command. Thin commands load this, so it imports nothing slow."""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping


_is_socket_refused: bool | None = None


def blocks_network(env: "Mapping[str, str]") -> bool:
    """Tell whether a sandbox keeps a command with these variables from its relay.

    Claude Code's refuses loopback and the LAN. Codex's default one forbids every socket, but its variable stays set for
    a command that it runs outside.
    """
    if env.get("SANDBOX_RUNTIME") == "1":
        return True
    return env.get("CODEX_SANDBOX_NETWORK_DISABLED") == "1" and _refuses_sockets()


def is_present(env: "Mapping[str, str]") -> bool:
    """Tell whether there is any sandbox. Even one that allows the network ends a command's background processes."""
    if blocks_network(env) or env.get("CODEX_SANDBOX"):
        return True
    if "CODEX_THREAD_ID" not in env:
        return False
    try:
        # On Linux, Codex sets no variable for such a sandbox, but is the first process of the sandbox's own tree.
        with open("/proc/1/cmdline", "rb") as file:
            return b"codex-linux-sandbox" in file.read(200)
    except OSError:
        return False


def allows_daemon(env: "Mapping[str, str]") -> bool:
    """Tell whether a command may start the daemon or be handed to it.

    A persistent agent's runner may not, since all that it starts is ended with its run.
    """
    is_turned_off = env.get("AGENT_BRIDGE_NO_DAEMON", "") not in ("", "0")
    return not (is_turned_off or env.get("AGENT_BRIDGE_AGENT") or is_present(env))


def _refuses_sockets() -> bool:
    global _is_socket_refused
    if _is_socket_refused is None:
        import _socket

        try:
            probe = _socket.socket(_socket.AF_INET, _socket.SOCK_DGRAM)
            try:
                # Connecting a datagram socket sends nothing.
                probe.connect(("127.0.0.1", 9))
            finally:
                probe.close()
            _is_socket_refused = False
        except OSError:
            _is_socket_refused = True
    return _is_socket_refused
