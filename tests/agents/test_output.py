"""What may be shown of a run's output while it is being written."""

import random

import pytest

from agent_bridge.agents import environment
from agent_bridge.agents.output import MOST_CHARACTERS, RunOutput
from agent_bridge.client.guards import scanner

PASSPHRASE = "quiet lantern orbit maple"
KEY_LINE = "MIIEowIBAAKCAQEA7bq9Zr0xW3kPq8vN2mYt5cLd1sHf6gJu4aEiRoXw"
SECRETS = {
    "a token": ("Use {} for it, and then go on.", "ghp_" + "a1B2c3D4e5F6g7H8i9J0k1L2m3N4o5P6q7R8"),
    "a private key": (
        "It is:\n-----BEGIN RSA PRIVATE KEY-----\n{0}\n{0}\n-----END RSA PRIVATE KEY-----\nDone.",
        KEY_LINE,
    ),
    "a variable with spaces": ("The phrase is {} and no other.", PASSPHRASE),
    "a value named only later": (
        'Got 8xLOxBtZp8a7f3k2mQ9vYc1dR4 back in {{"refresh_token":"{}"}} here.',
        "8xLOxBtZp8a7f3k2mQ9vYc1dR4",
    ),
    "a password in a URL": ("Connect to postgres://admin:{}@db.internal/shop first.", "Zq8vN2mYt5cLd1"),
}


def mask(text):
    text = environment.masked(text, {"VAULT_PASSWORD": PASSPHRASE}, "")
    return scanner.scan(text, "", (), scanner.OwnSecrets()).body


def written(*pieces):
    output = RunOutput(mask, [PASSPHRASE])
    for piece in pieces:
        output.add(piece)
    return output


def test_words_are_shown_once_they_are_whole():
    assert written("The plan: fir", "st we che").so_far() == "The plan: first we "
    assert written("これは答え").so_far() == "これは答え"


@pytest.mark.parametrize(("template", "secret"), SECRETS.values(), ids=SECRETS)
def test_no_part_of_a_secret_is_shown_wherever_the_text_is_cut(template, secret):
    text = template.format(secret)
    output = written()
    shown = ""
    for character in text:
        output.add(character)
        assert output.so_far().startswith(shown)
        shown = output.so_far()
        assert secret[:8] not in shown
    assert output.whole().startswith(shown)
    assert secret[:8] not in output.whole()


@pytest.mark.parametrize("kind", ["a token", "a private key", "a variable with spaces"])
def test_a_runner_that_is_cut_off_inside_a_secret_leaves_none_of_it(kind):
    template, secret = SECRETS[kind]
    text = template.format(secret)
    start = text.index(secret)
    for end in range(start + 8, start + len(secret)):
        kept = written(text[:end]).after_failure()
        assert kept.startswith(text[:3])
        assert secret[:8] not in kept


def test_a_runner_that_is_cut_off_keeps_its_last_word():
    assert written("step 1 finished").after_failure() == "step 1 finished"


def test_a_generated_value_is_shown_once_enough_has_followed_it():
    output = written("The commit is 3f2a9c81d07e4b55 ")
    assert output.so_far() == "The commit is "
    output.add("and so on " * 40)
    assert output.so_far().startswith("The commit is 3f2a9c81d07e4b55 and so on")


@pytest.mark.parametrize("call", ['@bridge {"call": "discover"}', '```json\n@bridge {"call": "discover"}\n```'])
def test_a_call_is_never_shown(call):
    output = written()
    for character in f"Let me look.\n{call}":
        output.add(character)
        assert "Let me look.\n".startswith(output.so_far())
    output.end_turn_with_call()
    output.add("Nobody is there.")
    assert output.whole() == "Let me look.\n\nNobody is there."


def test_endless_output_is_cut_and_says_so():
    generator = random.Random(1)
    output = written(*(generator.choice(["one ", "two\n"]) * 1000 for _ in range(100)))
    assert len(output.whole()) < MOST_CHARACTERS + 100
    assert output.whole().endswith("[The rest of the output was not kept.]")


@pytest.mark.parametrize("mention", ["@bridge calls.", '@bridge {"call": "discover"} as an example.', "@bridge {…}.\n"])
def test_a_mention_of_a_call_hides_nothing_after_it(mention):
    text = f"The docs mention {mention}\nStep 2: done\n"
    assert written(text).so_far() == written(text).after_failure() == text
