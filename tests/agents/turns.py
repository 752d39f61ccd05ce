"""Giving a runner one turn in the test's own process."""

import os

from agent_bridge.agents import runners
from agent_bridge.agents.ids import new_id
from agent_bridge.agents.profile import Settings

_NEEDED_VARIABLES = {name: os.environ[name] for name in ("PATH", "SYSTEMROOT", "COMSPEC") if name in os.environ}
BLANK = Settings("", "", "", (), True, 900_000, 0, (), False, (), "", "")


class Asker:
    """Keeps what a runner emits and counts."""

    def __init__(self, workspace, runner, **settings):
        self.pieces = []
        self.tokens = []
        self.turn = runners.Turn(
            agent="tested",
            settings=BLANK._replace(runner=runner, **settings),
            instructions="Be a lighthouse.",
            heading="Peer data:",
            history=[],
            text="Hello",
            session=None,
            workspace=workspace,
            environment={**_NEEDED_VARIABLES, runners.RUN_ID: new_id("run")},
            check=lambda: None,
            may_store=False,
            emit=self.pieces.append,
            count_tokens=lambda *counts: self.tokens.append(counts),
        )

    @property
    def emitted(self):
        return "".join(self.pieces)

    def run(self, **changes):
        return runners.run(self.turn._replace(**changes))

    def stop_after(self, text):
        """Return a `check` that ends the run once this text has been emitted."""

        def check():
            if text in self.emitted:
                raise TimeoutError

        return check
