"""The report as JUnit XML. It is green only if every bug is verified, and every scenario passes or was skipped."""

from collections.abc import Iterator
from typing import NamedTuple
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from agent_bridge.presentation import wording

from .bugs import Bug, BugStatus
from .cycle import runner_of
from .scenarios import FAIL, PASS, SKIPPED, Scenario
from .source import Source
from .steps import titled

# JUnit has no word for "not known to pass", and a skipped test does not fail a build, so those are errors.
_SCENARIO_ELEMENTS = {PASS: None, FAIL: "failure", SKIPPED: "skipped"}
_BUG_ELEMENTS = {
    BugStatus.VERIFIED: None,
    BugStatus.OPEN: "failure",
    BugStatus.REOPENED: "failure",
    BugStatus.RETEST_FAILED: "failure",
}
_COUNTED = {"failures": "failure", "errors": "error", "skipped": "skipped"}


class _Case(NamedTuple):
    name: str
    thread: str | None
    element: str | None
    status: str
    details: str


def text(source: Source) -> str:
    root = Element("testsuites", name="agent-bridge")
    _add_suite(root, "scenarios", list(map(_scenario_case, source.cycle.scenarios.items)))
    _add_suite(root, "bugs", list(map(_bug_case, source.cycle.bugs.items)))
    if source.withheld:
        _add_suite(root, "withheld", [_Case(words, None, "error", "withheld", "") for words in source.withheld])
    for element in root.iter():
        element.text = element.text and _in_xml(source.masked(element.text))
        for name in element.attrib.keys() & {"name", "message"}:
            element.set(name, _in_xml(source.masked(element.attrib[name])))
    indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root, encoding="unicode")}\n'


def _add_suite(root: Element, name: str, cases: list[_Case]) -> None:
    counts = {key: str(sum(case.element == element for case in cases)) for key, element in _COUNTED.items()}
    suite = SubElement(root, "testsuite", {"name": name, "tests": str(len(cases)), **counts})
    for case in cases:
        class_name = f"{name}.{case.thread}" if case.thread else name
        element = SubElement(suite, "testcase", classname=class_name, name=case.name or "Untitled")
        if case.element:
            SubElement(element, case.element, message=case.status).text = case.details


def _scenario_case(scenario: Scenario) -> _Case:
    name = titled(scenario.written.id, scenario.written.title)
    element = _SCENARIO_ELEMENTS.get(scenario.status, "error")
    return _Case(name, scenario.thread, element, scenario.status, "\n".join(_runs(scenario)))


def _runs(scenario: Scenario) -> Iterator[str]:
    for run in scenario.standing.values():
        yield titled(f"{runner_of(run)}: {scenario.status_of(run)}", run.step.text)


def _bug_case(bug: Bug) -> _Case:
    written = bug.written
    facts = {"Reported by": bug.owner and bug.owner.role, "Expected": written.expected, "Got": written.got}
    details = "\n".join(f"{name}: {value}" for name, value in facts.items() if value)
    return _Case(
        titled(written.id, written.title), bug.thread, _BUG_ELEMENTS.get(bug.status, "error"), bug.status, details
    )


def _in_xml(text: str) -> str:
    """XML can hold neither control characters nor these two, however they are escaped."""
    return wording.readable(text).replace("\ufffe", "\ufffd").replace("\uffff", "\ufffd")
