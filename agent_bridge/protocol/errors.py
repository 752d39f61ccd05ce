"""Every failure that a user or a peer can cause.

BridgeError              refused or failed
├── Invalid              bytes or values that break the protocol
├── TimedOut
├── Unreachable          no relay, or one that does not hold this bridge
│   └── SavedForLater    a send that is in the journal and will go by itself
├── ListenerRunning
└── Ended                kicked, left or closed
"""


class BridgeError(Exception):
    """Something was refused or has failed.

    `code` is stable and for programs. `message` gives the cause and `fix` the way out.
    """

    def __init__(self, code: str, message: str, fix: str = "") -> None:
        super().__init__(code, message, fix)
        self.code = code
        self.message = message
        self.fix = fix

    def __str__(self) -> str:
        return f"{self.message} {self.fix}".strip()


class Invalid(BridgeError):
    """Bytes or values that break the protocol."""


class TimedOut(BridgeError):
    """The time ran out with nothing to hand over."""


class Unreachable(BridgeError):
    """The relay did not answer, or does not hold this bridge."""


class SavedForLater(Unreachable):
    """The relay did not answer. Message `id` is in the journal, and goes when the relay is back."""

    id: str
    thread: str | None


class ListenerRunning(BridgeError):
    """Another process is this peer's listener."""


class Ended(BridgeError):
    """This peer is no longer in its bridge. `code` is `kicked`, `left` or `closed`."""


def malformed(what: str) -> Invalid:
    return Invalid("malformed", f"Malformed data: {what}.", "Check that both sides run agent-bridge.")


def forged(what: str) -> Invalid:
    return Invalid("forged", f"Refused as forged or altered: {what}.", "Tell your user.")


def needs_upgrade(what: str) -> Invalid:
    return Invalid(
        "needs_upgrade", f"{what} needs a newer agent-bridge than this one.", "Upgrade it: uv tool upgrade agent-bridge"
    )
