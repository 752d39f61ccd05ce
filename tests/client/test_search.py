"""What a search of the history finds. The log and the dashboard share it."""

import json


def test_a_search_finds_threads_senders_phrases_and_ids(backend, mobile):
    sent = {
        "checkout": mobile.send("The coupon\n  is refused", "--thread", "checkout")["id"],
        "own": backend.send("Is the coupon refused at checkout?", "--thread", "login")["id"],
        "json": mobile.send(json.dumps({"got": 'said "no way"\nagain'}), "--thread", "cart", type="bug_report")["id"],
    }
    expected = {
        "#checkout": ["checkout"],
        "checkout": ["checkout", "own"],
        "mobile coupon": ["checkout"],
        "coupon is refused": ["checkout", "own"],
        '"coupon is refused"': ["checkout"],
        "“COUPON refused”": ["own"],
        '"no way" again': ["json"],
        '"bug report"': ["json"],
        '"coupon': ["checkout", "own"],
        sent["own"]: ["own"],
        sent["json"][:14]: ["json"],
        "#nowhere": [],
    }
    backend.run("inbox")

    def found(search):
        ids = [message["id"] for message in backend.json("log", "--search", search)["messages"]]
        return [name for name, message_id in sent.items() if message_id in ids]

    assert {search: found(search) for search in expected} == expected
