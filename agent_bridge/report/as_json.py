"""The report as JSON, for programs."""

from agent_bridge.presentation import json_text
from agent_bridge.records import Attachment

from .bugs import Bug, Fix
from .places import PlaceOf
from .proposals import Proposal, Version
from .scenarios import Run, Scenario
from .source import Source
from .steps import Step

Fields = dict[str, object]


class JsonReport:
    """Renders one source. `place_of` says where its reader will find an attachment."""

    def __init__(self, source: Source, place_of: PlaceOf) -> None:
        self._source = source
        self._cycle = source.cycle
        self._place_of = place_of

    def text(self) -> str:
        cycle = self._cycle
        fields = {
            "threads": self._source.threads,
            "masked": self._source.masker is not None,
            "partial": self._source.is_partial() or bool(self._source.withheld),
            "open": list(self._source.open_items()),
            "scenarios": list(map(self._scenario, cycle.scenarios.items)),
            "bugs": list(map(self._bug, cycle.bugs.items)),
            "fixes": list(map(_fix, cycle.bugs.fixes)),
            "proposals": list(map(self._proposal, cycle.proposals.items)),
            "data": [
                {"id": data.id, "need": data.need, "status": data.status, "values": dict(data.values)}
                for data in cycle.data.items
            ],
            "final_reports": [
                {"by": author.role, "summary": final.summary, "open": final.open}
                for author, final in cycle.finals.items()
            ],
        }
        masker = self._source.masker
        return json_text.dumps(masker.value(fields) if masker else fields) + "\n"

    def _scenario(self, scenario: Scenario) -> Fields:
        written = scenario.written
        runs = dict.fromkeys([*scenario.history.values(), *scenario.standing.values()])
        return {
            "id": written.id,
            "title": written.title,
            "steps": written.steps,
            "expected": written.expected,
            "by": scenario.owner and scenario.owner.role,
            "thread": scenario.thread,
            "status": scenario.status,
            "runs": [self._run(scenario, run) for run in runs],
        }

    def _run(self, scenario: Scenario, run: Run) -> Fields:
        return {
            "by": run.step.by,
            "platform": run.platform,
            "build": run.build,
            "client": run.client,
            "status": run.step.what,
            "note": run.step.text,
            "at": run.step.at,
            "current": run in scenario.standing.values(),
            "before_fix": self._cycle.first_missed_fix(run),
        }

    def _bug(self, bug: Bug) -> Fields:
        written = bug.written._asdict()
        written["own"] = written.pop("is_own")
        return written | {
            "other": dict(bug.written.other),
            "by": bug.owner and bug.owner.role,
            "thread": bug.thread,
            "status": bug.status,
            "history": list(map(self._step, bug.steps)),
        }

    def _proposal(self, proposal: Proposal) -> Fields:
        return {
            "id": proposal.latest.written.id,
            "title": proposal.title,
            "agreed_version": proposal.agreed and proposal.agreed.number,
            "versions": list(map(self._version, proposal.versions)),
        }

    def _version(self, version: Version) -> Fields:
        return {
            "version": version.number,
            "status": version.status,
            "text": version.written.text,
            "other": dict(version.written.other),
            "by": version.step.by,
            "files": list(map(self._file, version.step.files)),
            "answers": list(map(self._step, version.answers.values())),
        }

    def _step(self, step: Step) -> Fields:
        return step._asdict() | {"files": list(map(self._file, step.files))}

    def _file(self, file: Attachment) -> Fields:
        place = self._place_of(file)
        return {"path": place.path, "size": file.size, "sha256": file.sha256, "state": place.state}


def _fix(fix: Fix) -> Fields:
    written = fix.written
    return {
        "fix": fix.number,
        "bugs": written.bugs,
        "summary": written.summary,
        "build": written.build,
        "retest": written.retest,
        "by": fix.step.by,
        "at": fix.step.at,
    }
