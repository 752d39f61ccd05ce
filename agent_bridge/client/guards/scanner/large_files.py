"""Searching the large files of a send together with the rest of it, so that a secret in one is masked in all."""

from collections.abc import Mapping, Sequence
from functools import partial

from agent_bridge.client.storage.staging import Staged
from agent_bridge.system import files

from .findings import Finding, OwnSecrets
from .streams import Pass


class LargeFiles:
    """Owns the latest copy of each of one send's large files, and what has been found in them."""

    def __init__(self, staged: Mapping[int, Staged], own: OwnSecrets, values: set[bytes]) -> None:
        """`staged` is by each file's place among the attachments. `values` is the send's secrets, and is added to."""
        self.staged = dict(staged)
        self.findings: list[Finding] = []
        self._originals = set(staged.values())
        self._own = own
        self._values = values
        # How many values the send had when each file was last searched and found clean.
        self._clean_at: dict[int, int] = {}

    @property
    def is_clean(self) -> bool:
        return all(self._clean_at.get(number) == len(self._values) for number in self.staged)

    def search(self, names: Sequence[str], places: Sequence[str]) -> list[int]:
        """Search each file that may hold something, and return those that do."""
        dirty = []
        for number, staged in self.staged.items():
            if self._clean_at.get(number) == len(self._values):
                continue
            if self._has_findings(staged, names[number], places[number]):
                dirty.append(number)
            else:
                self._clean_at[number] = len(self._values)
        return dirty

    def mask(self, number: int, name: str, place: str) -> None:
        """Replace a file by a copy without what has been found so far."""
        before = self.staged[number]
        current = self._new_pass(before)
        files.require_room(before.staging.folder, before.size)
        with before.path.open("rb") as file:
            after = before.staging.write(partial(current.run, name, place, file))
        self._note(current)
        self.staged[number] = after
        if after.sha256 == before.sha256:
            self._clean_at[number] = len(self._values)
        if before not in self._originals:
            before.path.unlink()

    def _has_findings(self, staged: Staged, name: str, place: str) -> bool:
        current = self._new_pass(staged)
        with files.writing(staged.path), staged.path.open("rb") as file:
            current.run(name, place, file, None)
        self._note(current)
        return bool(current.findings)

    def _new_pass(self, staged: Staged) -> Pass:
        return Pass(self._own, self._values, staged.sha256, staged.staging.folder)

    def _note(self, finished: Pass) -> None:
        self.findings += finished.findings
        self._values |= finished.values
