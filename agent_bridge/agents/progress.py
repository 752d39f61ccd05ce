"""Recording a run's output and spending while it goes on, so that a timeout or a crash keeps what there was."""

import logging
import threading
import time
from collections.abc import Callable

from agent_bridge.protocol.errors import BridgeError

from .output import RunOutput
from .store import Progress, RunsTable

log = logging.getLogger("agent_bridge.agent")

_LEAST_GAP_SECONDS = 0.15
# The whole output is masked and written each time, and that may take this share of the run's time.
_MOST_SHARE = 0.05


class ProgressRecorder:
    """Owns one run's output, tokens and cost. The runner's threads and the run's own may call it."""

    def __init__(self, runs: RunsTable, run_id: str, output: RunOutput, forward: Callable[[str, bool], None]) -> None:
        """`forward` is called often with the output so far, and whether that is the last call."""
        self.output = output
        self._runs = runs
        self._run_id = run_id
        self._forward = forward
        self._progress = Progress()
        self._recorded = Progress()
        self._recorded_length = 0
        self._due_at = 0.0
        self._lock = threading.Lock()

    def add_cost(self, usd: float) -> None:
        with self._lock:
            self._progress = self._progress._replace(cost=(self._progress.cost or 0) + usd)

    def count_tokens(self, input_tokens: int, output_tokens: int) -> None:
        with self._lock:
            self._progress = self._progress._replace(
                input_tokens=(self._progress.input_tokens or 0) + input_tokens,
                output_tokens=(self._progress.output_tokens or 0) + output_tokens,
            )

    def record_if_due(self) -> None:
        if time.monotonic() >= self._due_at:
            self.record()

    def record(self) -> None:
        """Store and forward what is new. A failure to do so does not end the run."""
        with self._lock:
            started = time.monotonic()
            if self.output.length != self._recorded_length:
                self._recorded_length = self.output.length
                self._progress = self._progress._replace(output=self.output.so_far() or None)
            try:
                if self._progress != self._recorded:
                    self._runs.note_progress(self._run_id, self._progress)
                    self._recorded = self._progress
                self._forward(self._progress.output or "", False)
            except BridgeError as error:
                log.warning("%s cannot record its output: %s", self._run_id, error.code)
            ended = time.monotonic()
            self._due_at = ended + max(_LEAST_GAP_SECONDS, (ended - started) / _MOST_SHARE)

    def finish(self, answer: str | None) -> Progress:
        """Forward the rest of the output, and return what to record with the outcome. A failure has no answer."""
        with self._lock:
            # A thread of the runner's may outlive the run, and must not record anything more.
            self._due_at = float("inf")
            output = self.output.after_failure() if answer is None else self.output.whole()
            try:
                self._forward(output, True)
            except BridgeError as error:
                log.warning("%s cannot send its output: %s", self._run_id, error.code)
            is_news = output.strip() not in ("", (answer or "").strip())
            return self._progress._replace(output=output if is_news else None)
