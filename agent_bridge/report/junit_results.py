"""Making the results of a `test_progress` from the JUnit XML that test runners write."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree

from agent_bridge.client.guards import file_gate
from agent_bridge.client.storage.peer_dir import PeerDir
from agent_bridge.config import input_files
from agent_bridge.presentation import wording
from agent_bridge.protocol import body
from agent_bridge.protocol.errors import BridgeError

from .scenarios import FAIL, PASS, SKIPPED

# An id counts at the start of a name, as in `test_s3_logs_in` or `[smoke] S3 logs in`, and not in `uploads to S3`.
_LEADING_IDS = re.compile(
    r"(?:[Tt]est(?=S\d)((?:S\d+)+)(?![a-z0-9])"
    r"|(?:[Tt]est[_ ])?(?:\[(?![Ss]\d)[^\]]*\] *)*((?:[\[@]?[Ss]\d+(?![A-Za-z0-9])[\]_ ,:&+/-]*)+))"
)
_TAG = re.compile(r"(?<!\S)@S\d+(?!\S)")
_PARAMETERS = re.compile(r"(?<=[\w)])\[.*")
# Playwright and Vitest put the titles of the enclosing groups in front, with these between them.
_GROUP_SEPARATOR = re.compile(" [\u203a>] ")
_NOTE_CHARACTERS = 200


class _Test(NamedTuple):
    name: str
    title: str
    status: str
    note: str


def with_results(peer_dir: PeerDir, text: str, paths: Iterable[Path]) -> dict[str, Any]:
    """Return a body with a result for each scenario or test in some files and folders, after those that it has."""
    value = body.value(text) if body.is_json(text) else {"text": text} if text.strip() else {}
    if not isinstance(value, dict) or not isinstance(value.get("results", []), list):
        raise BridgeError("bad_body", "With --junit, a JSON body has to be an object.", 'Such as {"build": "7be03d1"}.')
    by_scenario: dict[str, list[_Test]] = {}
    for file in (file for path in paths for file in _files_in(peer_dir, path)):
        for test in _tests(peer_dir, file):
            for scenario in dict.fromkeys(_scenario_ids(test.title) or [test.name]):
                by_scenario.setdefault(scenario, []).append(test)
    if not by_scenario:
        raise BridgeError("bad_junit", "The JUnit XML has no test case.", "See whether the tests ran at all.")
    return value | {"results": [*value.get("results", []), *map(_result, by_scenario, by_scenario.values())]}


def _scenario_ids(title: str) -> list[str]:
    name = _PARAMETERS.sub("", title)
    leading = filter(None, map(_LEADING_IDS.match, _GROUP_SEPARATOR.split(name)))
    named = " ".join([*(found[1] or found[2] for found in leading), *_TAG.findall(name)])
    return [f"S{number}" for number in re.findall(r"\d+", named)]


def _files_in(peer_dir: PeerDir, path: Path) -> list[Path]:
    """Gradle and Maven write one file for each class."""
    folder = peer_dir.context.absolute(path)
    if not folder.is_dir():
        return [path]
    found = sorted(path / file.relative_to(folder) for file in folder.rglob("*.xml"))
    if not found:
        raise BridgeError("bad_junit", f"{wording.escape(str(path))} has no .xml file.", "Check the path.")
    return found


def _tests(peer_dir: PeerDir, path: Path) -> Iterator[_Test]:
    name = wording.escape(str(path))
    source = file_gate.admit(peer_dir, path)
    if source.needs_approval:
        raise BridgeError("bad_junit", f"{name} is outside the project.", "Have the test runner write it inside.")
    with input_files.reading(path):
        root = _parsed(source.path, name)
    if root.tag not in ("testsuites", "testsuite"):
        raise BridgeError("bad_junit", f"{name} is not JUnit XML.", "Use the test runner's JUnit reporter.")
    # It would stay as a failing scenario of its own, which no later run could pass.
    if root.find(".//testcase/error[@message='collection failure']") is not None:
        raise BridgeError(
            "bad_junit", f"{name} says that tests could not be collected.", "Mend that, and run them again."
        )
    return map(_test, root.iter("testcase"))


def _parsed(path: Path, name: str) -> ElementTree.Element:
    try:
        return ElementTree.parse(path).getroot()
    except ElementTree.ParseError as error:
        raise BridgeError("bad_junit", f"{name} is not valid XML: {error}.", "Let the test run finish first.") from None
    except (LookupError, ValueError):
        cause = f"{name} is in an encoding that cannot be read."
        raise BridgeError("bad_junit", cause, "Have the test runner write UTF-8.") from None


def _test(case: ElementTree.Element) -> _Test:
    title = case.get("name", "")
    name = ".".join(filter(None, (case.get("classname"), title))) or "unnamed"
    # pytest and Playwright each have a way to let a known failure through, and it is a failure all the same.
    for expected_failure in ("skipped[@type='pytest.xfail']", "properties/property[@name='fail']"):
        if (mark := case.find(expected_failure)) is not None:
            return _Test(name, title, FAIL, f"expected to fail: {mark.get('message') or mark.get('value') or ''}")
    for tag, status in (("failure", FAIL), ("error", FAIL), ("skipped", SKIPPED)):
        if (outcome := case.find(tag)) is not None:
            return _Test(name, title, status, " ".join((outcome.get("message") or outcome.text or "").split()))
    if case.get("status") in ("notrun", "disabled"):
        return _Test(name, title, SKIPPED, "")
    is_flaky = any(child.tag in ("flakyFailure", "flakyError") for child in case)
    return _Test(name, title, PASS, "passed only on a retry" if is_flaky else "")


def _result(scenario: str, tests: list[_Test]) -> dict[str, str]:
    counts = Counter(test.status for test in tests)
    status = next(one for one in (FAIL, PASS, SKIPPED) if counts[one])
    telling = max((test for test in tests if test.status == status), key=lambda test: bool(test.note))
    tally = ", ".join(f"{count} {one}" for one, count in counts.items()) if len(counts) > 1 else ""
    which = telling.title if status != PASS and scenario != telling.name else ""
    note = "; ".join(filter(None, (tally, which, wording.cut(telling.note, _NOTE_CHARACTERS))))
    # A test that names no scenario is one of its own, which its title defines.
    title = telling.title or scenario if scenario == telling.name else ""
    return {
        key: text
        for key, text in {"scenario": scenario, "status": status, "title": title, "note": note}.items()
        if text
    }
