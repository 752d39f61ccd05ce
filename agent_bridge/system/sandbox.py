"""Whether a coding agent's sandbox is around a command. Thin commands load this, so it imports nothing."""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping


def blocks_network(env: "Mapping[str, str]") -> bool:
    """Tell whether a sandbox keeps a command with these variables from its relay.

    Codex's default sandbox forbids every socket, and Claude Code's refuses loopback and the LAN.
    """
    return env.get("CODEX_SANDBOX_NETWORK_DISABLED") == "1" or env.get("SANDBOX_RUNTIME") == "1"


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
