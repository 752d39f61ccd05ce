"""A message in one line."""

from agent_bridge.presentation import wording
from agent_bridge.records import Message

from . import bodies
from .steps import join_parts, titled

_GIST_CHARACTERS = 300


def gist(message: Message, most: int = _GIST_CHARACTERS) -> str:
    """Return a message as one line of at most `most` characters."""
    parts = _gist_parts(message, most) if message.origin == "peer" else []
    if not any(parts):
        words = bodies.words(message)
        parts = [words.text, bodies.joined(words.other)]
    # Only the start of a long body is worth tidying.
    start = join_parts(*parts)[: 4 * most]
    one_line = " ".join(start.split())
    return wording.cut(one_line, most)


def _gist_parts(message: Message, most_items: int) -> list[str]:
    """Return the main points of a message of the test cycle, and nothing for any other type."""
    match message.type:
        case "test_scenarios":
            scenarios, other = bodies.scenarios(message)
            titles = [titled(scenario.id, scenario.title) for scenario in scenarios[:most_items]]
            return [*titles, bodies.joined(other)]
        case "test_progress":
            progress = bodies.progress(message)
            verdicts = [f"{name} verified" for name in progress.verified]
            verdicts += [f"{name} reopened" for name in progress.reopened]
            outcomes = [titled(titled(one.scenario, one.status), one.note) for one in progress.results[:most_items]]
            return [*verdicts, *outcomes, bodies.joined(progress.other)]
        case "bug_report":
            return [titled(bug.id, bug.title) for bug in bodies.bugs(message)[0][:most_items]]
        case "proposal":
            proposal = bodies.proposal(message)
            return [titled(proposal.id, proposal.title), proposal.text]
        case "data_request" | "data_ready":
            data = bodies.data(message)
            return [titled(data.id, data.need), bodies.joined(data.values)]
        case "fix_ready":
            fix = bodies.fix(message)
            return [titled(", ".join(fix.bugs), fix.summary)]
    return []
