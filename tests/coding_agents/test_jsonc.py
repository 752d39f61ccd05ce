import json
import random
import re

import pytest

from agent_bridge.coding_agents import jsonc


def test_a_trailing_comma_is_read_and_strings_are_left_alone():
    text = '{"a": [1, /* x */], "b": "/* , ] */ \\" // ", // y\r\n}'
    assert json.loads(jsonc.without_comments(text)) == {"a": [1], "b": '/* , ] */ " // '}


@pytest.mark.parametrize("seed", range(30))
def test_no_comment_is_lost_and_none_changes_a_value(seed):
    chance = random.Random(seed)
    former = {"a": [1, {"b": "//"}, []], "c": {"d": None, "e": {}}, "f": -1.5}
    tokens = re.findall(r'"[^"]*"|[][{},:]|[\w.-]+', json.dumps(former))
    gaps = [chance.choice(["", " ", "\n", f"// n{n}.\n", f"/* n{n}.\n */", f"\n// n{n}.\r\n"]) for n in range(99)]
    text = "".join(gap + token for gap, token in zip(gaps, [*tokens, ""], strict=False))
    assert json.loads(jsonc.without_comments(text)) == former
    value = {key: former[key] for key in former if chance.random() < 0.6} | chance.choice([{}, {"c": 1, "g": [2]}])
    rewritten = jsonc.with_comments_of(text, json.dumps(value, indent=2) + "\n")
    assert json.loads(jsonc.without_comments(rewritten)) == value
    assert sorted(re.findall(r"n\d+\.", rewritten)) == sorted(re.findall(r"n\d+\.", text))
