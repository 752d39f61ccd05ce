"""The result of one check."""

from enum import StrEnum
from typing import NamedTuple

from agent_bridge.protocol.errors import BridgeError


class Verdict(StrEnum):
    OK = "ok"
    WARN = "warn"
    FAIL = "fail"


class Check(NamedTuple):
    name: str
    status: Verdict
    detail: str
    fix: str = ""


def ok(name: str, detail: str) -> Check:
    return Check(name, Verdict.OK, detail)


def warn(name: str, detail: str, fix: str) -> Check:
    return Check(name, Verdict.WARN, detail, fix)


def fail(name: str, detail: str, fix: str) -> Check:
    return Check(name, Verdict.FAIL, detail, fix)


def failed(name: str, error: BridgeError) -> Check:
    return fail(name, error.message, error.fix)
