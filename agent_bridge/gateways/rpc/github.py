"""Putting a GitHub event into words for an agent. Each issue or pull request is a conversation of its own."""

from typing import Any, NamedTuple

from agent_bridge.presentation import wording

# GitHub sends this when a webhook is set up, and there is nothing in it to act on.
PING = "ping"

_TEXT_CHARACTERS = 70_000
_MOST_COMMITS = 20
# What an event may be about, with the words for it. The first that a payload has is its subject.
_SUBJECTS = {
    "pull_request": "pull request",
    "issue": "issue",
    "discussion": "discussion",
    "release": "release",
    "workflow_run": "workflow run",
    "workflow_job": "workflow job",
    "check_run": "check run",
    "check_suite": "check suite",
    "deployment_status": "deployment",
}
# These hold what someone has just written about the subject.
_REMARKS = ("comment", "review")
_FACTS = {
    "Ref": ("ref",),
    "Label": ("label", "name"),
    "Assignee": ("assignee", "login"),
    "Reviewer": ("requested_reviewer", "login"),
    "Review": ("review", "state"),
    "File": ("comment", "path"),
    "Line": ("comment", "line"),
    "State": ("state",),
    "Compare": ("compare",),
}
_SUBJECT_FACTS = {"Tag": "tag_name", "Branch": "head_branch", "Status": "status", "Conclusion": "conclusion"}


class Event(NamedTuple):
    text: str
    sender: str
    """The account that caused it."""
    topic: str
    """The repository, with the number of the issue, pull request or discussion if there is one."""


def describe(name: str, payload: dict[str, Any]) -> Event:
    """Return any event in words. Of one that is not known here, they say what happened, where and by whom."""
    sender = _text(payload, "sender", "login") or "unknown"
    place = _text(payload, "repository", "full_name") or _text(payload, "organization", "login") or "GitHub"
    subject = next((key for key in _SUBJECTS if isinstance(payload.get(key), dict)), "")
    remark = next((key for key in _REMARKS if isinstance(payload.get(key), dict)), "")
    number = _text(payload, subject, "number")
    happened = " ".join(filter(None, (name, _text(payload, "action"))))
    lines = [f"GitHub {happened} in {place}, by {sender}"]
    if subject:
        lines += _subject_lines(payload, subject)
    lines += [f"{label}: {value}" for label, path in _FACTS.items() if (value := _text(payload, *path))]
    lines += _commit_lines(payload)
    if url := _text(payload, remark, "html_url") or _text(payload, subject, "html_url"):
        lines.append(url)
    if written := _text(payload, remark or subject, "body"):
        lines += ["", written]
    return Event(wording.cut("\n".join(lines), _TEXT_CHARACTERS), sender, f"{place}#{number}" if number else place)


def _subject_lines(payload: dict[str, Any], subject: str) -> list[str]:
    fields = payload[subject]
    # A comment on a pull request comes as one on an issue.
    kind = _SUBJECTS["pull_request" if "pull_request" in fields else subject]
    number = _text(fields, "number")
    heading = f"{kind.capitalize()} #{number}" if number else kind.capitalize()
    title = _text(fields, "title") or _text(fields, "name") or _text(fields, "state")
    lines = [f"{heading}: {title}" if title else heading]
    if fields.get("merged") is True:
        lines.append("It is merged.")
    return lines + [f"{label}: {value}" for label, key in _SUBJECT_FACTS.items() if (value := _text(fields, key))]


def _commit_lines(payload: dict[str, Any]) -> list[str]:
    commits = payload.get("commits")
    if not isinstance(commits, list):
        return []
    lines = []
    for commit in commits[:_MOST_COMMITS]:
        subject = _text(commit, "message").partition("\n")[0]
        lines.append(f"- {_text(commit, 'id')[:12]} {subject}")
    if len(commits) > _MOST_COMMITS:
        lines.append(f"and {len(commits) - _MOST_COMMITS} more commits")
    return lines


def _text(value: object, *path: str) -> str:
    """Return the text or number at a path of keys, or nothing if the payload has another shape."""
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return str(value).encode(errors="replace").decode() if type(value) in (str, int) else ""
