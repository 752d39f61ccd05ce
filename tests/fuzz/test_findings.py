"""Inputs on which the fuzzer once found a fault."""

from agent_bridge.client.guards import scanner
from agent_bridge.protocol.message import File


def test_the_guard_searches_a_file_that_ends_inside_a_quoted_value_with_a_percent_escape():
    data = b"curl -u me:6428\x00e: sid=6\xa34\x9f\x9d\xcd\xcc\xc6\xcd\xcc\xcb\\ud800-tCR\xdeET_KEY='17a%6a946ea6a994"
    result = scanner.scan("", "", [File("trace.har", data)], scanner.OwnSecrets())
    assert [file.name for file in result.files] == ["trace.har"]
