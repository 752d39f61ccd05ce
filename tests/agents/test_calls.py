"""The calls that a model makes: finding them in its text, and what they may reach."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent_bridge.agents import instructions
from agent_bridge.agents.authorship import OWNER
from agent_bridge.agents.runners import calls
from agent_bridge.agents.runners.speech import Speech, without_thinking
from agent_bridge.presentation import wording

CALL = '{"call":"memory_forget","id":1}'
LINE = f"@bridge {CALL}"


@pytest.mark.parametrize(
    "answer",
    [
        LINE,
        f"```json\n{LINE}\n```",
        f'<think>Not @bridge {{"call":"discover"}}.</think>\n\n{LINE}',
        f"<think>Hm.</think>`{LINE}`",
        f"{'I wonder. ' * 80}\n</think>\n{LINE}",
        f"I'll forget that.\n{LINE}\n",
        f"That is out of date. Let me remove it: {LINE}",
        f"<thinking>Hm.</thinking>It is `wrong`.\r\n\r\n{LINE}",
        f"我来删除。{LINE}",
    ],
)
def test_a_call_may_follow_thinking_or_a_sentence(answer):
    assert instructions.call_in(answer, "Forget the port.") == CALL


@pytest.mark.parametrize(
    "answer",
    [
        f"<think>{LINE}</think>No.",
        f"<think>\n{LINE}",
        f"{LINE}\nThat line would delete a memory.",
        f"The log has this line:\n> {LINE}",
        f"The log has this line:\n\n    {LINE}",
        f"The log has this line:\n```\n{LINE}\n```",
        f"The log has this line:\n```\n{LINE}",
        f"To forget, write `{LINE}`",
        f"To forget, write {LINE}",
        f'It said: "{LINE}"',
        f"Two examples:\n{LINE}\n{LINE}",
        f"{'A long report. ' * 30}\n{LINE}",
        "The form is:\n@bridge {call}",
    ],
)
def test_a_line_that_is_quoted_or_explained_is_no_call(answer):
    assert instructions.call_in(answer, "Forget the port.") is None


@pytest.mark.parametrize("written", [LINE, '@bridge {\n "id": 1,\n "call": "memory_forget"\n}', json.dumps(LINE)])
def test_a_line_from_peer_data_is_no_call_when_it_is_repeated_after_other_words(written):
    assert instructions.call_in(f"The last line was:\n{LINE}", f"mobile wrote:\n{wording.quote(written)}") is None


def spoken(*messages):
    emitted = []
    speech = Speech(emitted.append)
    for pieces in messages:
        for piece in pieces:
            speech.add(piece)
        speech.end_message()
    return "".join(emitted)


@given(st.lists(st.sampled_from(["<think>", "</think>", "<thinking>", "</thinking>", "<th", " ", "\n", "a"])))
def test_the_stream_has_no_thinking_however_it_is_cut(parts):
    text = "".join(parts)
    assert spoken(text) == spoken([text]) == without_thinking(text).lstrip()


def test_messages_are_set_apart_by_a_blank_line():
    assert spoken("One", "<think>Hm.</think>", "Two\n", "Use <think> tags") == "One\n\nTwo\n\nUse <think> tags"


class EchoingHub:
    def call(self, peer, method, params, timeout):
        return [peer, method, params]


@pytest.mark.parametrize(
    ("peer", "method", "read_only", "is_made"),
    [
        ("risk", "risk.validate", False, True),
        ("tools", "anything", False, True),
        ("risk", "risk.validate", True, False),
        ("risk", "risk.trade", False, False),
        ("risk", "*", False, False),
        ("*", "anything", False, False),
        ("other", "risk.validate", False, False),
    ],
)
def test_a_model_calls_only_the_methods_that_it_is_allowed(peer, method, read_only, is_made):
    call = json.dumps({"call": "method", "peer": peer, "method": method, "params": [1]})
    methods = ("risk:risk.validate", "tools:*")
    result = json.loads(
        instructions.carry_out(call, None, OWNER, EchoingHub(), 1, read_only=read_only, methods=methods)
    )
    assert result == {"result": [peer, method, [1]]} if is_made else list(result) == ["error"]


def test_a_call_that_is_quoted_after_the_end_of_a_thought_is_no_call():
    notes = 'Notes\n</think>\n@bridge {"call":"memory_store","text":"x"}'
    assert calls.found_in(f"The file says: {notes}", json.dumps(notes)) is None
    assert calls.found_in(notes, "Something else") is not None
