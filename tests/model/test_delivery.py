"""Spin finds no violation in the model of delivery, and finds the expected one when a rule is taken out."""

import pytest

from tests.support import needs

from . import spin

pytestmark = [pytest.mark.slow, needs.need(needs.program("spin") and needs.program("gcc"), "needs spin and gcc")]

# All kinds of trouble at once make too many states, so each search has a few. `python -m tests.model` has more.
# With no slow update, nothing may wait for a poll to be renewed.
FAULT_AND_RESTORE = "MESSAGES=2 FAULTS=1 RESTORES=1 SLOW=0 RENEWALS=0"
FAULT_AND_SLOW = "MESSAGES=2 FAULTS=1 RESTORES=0 SLOW=1"
RESTORE_AND_SLOW = "MESSAGES=2 FAULTS=0 RESTORES=1 SLOW=1"
RESTORE_AND_STRAY = "MESSAGES=2 FAULTS=0 RESTORES=1 SLOW=0 RENEWALS=0 STRAYS=1"
RESTORE_AND_SYNC = "MESSAGES=2 FAULTS=0 RESTORES=1 SLOW=0 RENEWALS=0 SYNCS=1"
THREE_MESSAGES = "MESSAGES=3 FAULTS=0 RESTORES=1 SLOW=0 RENEWALS=0"
BOUNDS = [FAULT_AND_RESTORE, FAULT_AND_SLOW, RESTORE_AND_SLOW, RESTORE_AND_STRAY, RESTORE_AND_SYNC, THREE_MESSAGES]

# Each rule, the property that fails without it, and bounds within which that property holds with it.
RULES = [
    ("STORE_BEFORE_ACKNOWLEDGING", "nothing_is_lost", FAULT_AND_SLOW),
    ("QUEUE_UNTIL_ACKNOWLEDGED", "nothing_is_lost", FAULT_AND_RESTORE),
    ("KEEP_UNTIL_DELIVERED", "nothing_is_lost", FAULT_AND_RESTORE),
    ("RESEND_WHEN_FORGOTTEN", "nothing_is_lost", FAULT_AND_RESTORE),
    ("CONFIRM_AFTER_PRINTING", "nothing_is_lost", FAULT_AND_RESTORE),
    # Without this rule a crash is like a restore, so the message is sent again. But `relayed` was untrue meanwhile.
    ("COMMIT_BEFORE_ANSWERING", "receipts_are_true", FAULT_AND_RESTORE),
    ("STORE_BEFORE_SEEN", "sender_is_told", FAULT_AND_RESTORE),
    ("DROP_REPEATS", "stored_once", FAULT_AND_RESTORE),
    ("OLDEST_FIRST", "shown_in_order", FAULT_AND_RESTORE),
    ("REFUSE_WHEN_FORGOTTEN", "shown_in_order", FAULT_AND_RESTORE),
    ("RECORD_BEFORE_NEXT_SEND", "shown_in_order", FAULT_AND_RESTORE),
    # Within these bounds, the order holds with either of this rule and the last.
    ("SEQ_FROM_CLOCK", "shown_in_order", f"{THREE_MESSAGES} NO_RANK_AFTER_UNREAD"),
    ("PICK_AGAIN", "shown_in_order", RESTORE_AND_SLOW),
    # `python -m tests.model` searches these bounds with the rule.
    ("RANK_AFTER_UNREAD", "shown_in_order", f"{RESTORE_AND_SLOW} SYNCS=1"),
]


@pytest.mark.parametrize("bounds", BOUNDS)
def test_a_full_search_finds_no_violation_and_reaches_every_statement(tmp_path, bounds):
    search = spin.search(tmp_path, bounds)
    assert search.violation is None, spin.trace(tmp_path, bounds)
    assert search.is_exhaustive, search.output
    assert search.unreached == []


@pytest.mark.parametrize(("rule", "broken", "bounds"), RULES, ids=[rule for rule, _, _ in RULES])
def test_without_a_rule_the_property_that_it_protects_fails(tmp_path, rule, broken, bounds):
    assert spin.failed_assertion(tmp_path, f"{bounds} NO_{rule} ONLY={broken}") == broken


def test_a_run_that_never_becomes_quiet_is_found(tmp_path):
    # The relay refuses the second message for ever, because the first is never sent again.
    search = spin.search(tmp_path, f"{FAULT_AND_RESTORE} NO_RESEND_WHEN_FORGOTTEN ONLY=stored_once")
    assert search.violation == "acceptance cycle"
    assert not search.is_exhaustive


def test_mail_can_wait_for_the_next_poll_after_a_restore_as_the_docs_say(tmp_path):
    assert spin.failed_assertion(tmp_path, f"{RESTORE_AND_SLOW} RENEWALS=0 ONLY=nothing_is_lost") == "nothing_is_lost"
