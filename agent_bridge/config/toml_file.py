"""Checking a TOML file that a person edits against a pydantic model.

This module has the kinds of value that such files share, and turns pydantic's first error into one that names the
file, the key, the cause and the fix. It loads pydantic, so `send` and `wait` must not import it.
"""

import tomllib
from collections.abc import Collection, Mapping, Sequence
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    ValidationError,
    ValidatorFunctionWrapHandler,
    WrapValidator,
    model_validator,
)

from agent_bridge.presentation import wording
from agent_bridge.protocol import names
from agent_bridge.protocol.errors import BridgeError, Invalid
from agent_bridge.system.context import Context

from . import input_files

_DEFAULT_FIX = "Correct it."
# Our words for pydantic's types of error.
_REASONS = {
    "missing": "is missing",
    "string_type": "must be text in quotes",
    "bool_type": "must be true or false",
    "int_type": "must be a whole number",
    "list_type": 'must be a list, such as ["a", "b"]',
    "dict_type": "must be a table",
    "model_type": "must be a table",
}


class BadValue(ValueError):
    """What a validator raises. `reason` follows the key in a sentence, as in "timeout must be above zero".

    A validator of a whole table gives `key` to say which of the table's keys is wrong.
    """

    def __init__(self, reason: str, fix: str = _DEFAULT_FIX, *, key: str | None = None) -> None:
        super().__init__(reason)
        self.reason = reason
        self.fix = fix
        self.key = key


class Table(BaseModel):
    """The base of the model of a TOML table. It converts no type to another, and refuses a key that it lacks."""

    model_config = ConfigDict(strict=True, frozen=True)

    @model_validator(mode="before")
    @classmethod
    def _check_keys(cls, value: object) -> object:
        # Keys are checked before values, so that a misspelt key is reported as that and not as a missing one.
        return _refuse_unknown_keys(value, cls.model_fields)

    def record_fields(self) -> dict[str, Any]:
        """Return the table's values by key, with tuples for lists, to make an immutable record from."""
        return {key: tuple(value) if isinstance(value, list) else value for key, value in self}


TableT = TypeVar("TableT", bound=Table)


def read(context: Context, path: Path, model: type[TableT], defaults: Mapping[str, Any], *, code: str) -> TableT:
    """Read a file, fill in the keys that it leaves out, and check it. Every error in its content has this code."""
    place = context.shown(path)
    text = input_files.text_from_file(context, path)
    try:
        values = tomllib.loads(text.replace("\r\n", "\n").replace("\r", "\n"))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise BridgeError(code, f"{place} is not valid TOML: {error}.", _DEFAULT_FIX) from None
    return validate(with_defaults(values, defaults), model, place=place, code=code)


def validate(values: Mapping[str, Any], model: type[TableT], *, place: str, code: str) -> TableT:
    """Check values that are already parsed. `place` is what an error calls them."""
    try:
        return model.model_validate(values)
    except ValidationError as failure:
        error = failure.errors()[0]
    problem = error.get("ctx", {}).get("error")
    if not isinstance(problem, BadValue):
        problem = BadValue(_REASONS.get(error["type"], f"is not valid: {error['msg']}"))
    key = _dotted_key(error["loc"], problem.key)
    raise BridgeError(code, f"In {place}, {key} {problem.reason}.", problem.fix)


def if_wrong_type(reason: str) -> WrapValidator:
    """Return an annotation that gives this reason, in place of the general one, for a value of the wrong type."""

    def reword(value: object, handler: ValidatorFunctionWrapHandler) -> object:
        try:
            return handler(value)
        except ValidationError as failure:
            error = failure.errors()[0]
            is_about_a_part = bool(error["loc"])
            if is_about_a_part or not error["type"].endswith("_type"):
                raise
            raise BadValue(reason) from None

    return WrapValidator(reword)


def between(least: int, most: int) -> AfterValidator:
    """Return an annotation for a number in this range, which includes its ends."""

    def check(number: int) -> int:
        if not least <= number <= most:
            raise BadValue(f"must be from {least} to {most:,}")
        return number

    return AfterValidator(check)


def only_keys(known: Collection[str]) -> BeforeValidator:
    """Return an annotation for a dict that may have only these keys."""
    return BeforeValidator(lambda value: _refuse_unknown_keys(value, known))


def role_or_peer(typed: str) -> str:
    """Return a role or a peer id as the roster spells it."""
    try:
        return names.slug(typed, "role")
    except Invalid:
        raise BadValue("must name a role or a peer id") from None


def _milliseconds(typed: object) -> int:
    if not isinstance(typed, str):
        raise BadValue('must be a time in quotes, such as "30m"')
    milliseconds = wording.read_span(typed)
    if not milliseconds:
        raise BadValue('must be a time above zero, such as "90s", "30m", "4h" or "2d"')
    return milliseconds


# A time is written like "30m", and read as milliseconds.
Span = Annotated[int, BeforeValidator(_milliseconds)]
Role = Annotated[str, AfterValidator(role_or_peer)]
TextItem = Annotated[str, if_wrong_type("must hold only text in quotes")]
Texts = list[TextItem]
Roles = list[Annotated[TextItem, AfterValidator(role_or_peer)]]


def _refuse_unknown_keys(value: object, known: Collection[str]) -> object:
    if not isinstance(value, dict):
        return value
    for key in value:
        if key not in known:
            close = get_close_matches(key, known, n=1)
            fix = f"Did you mean {close[0]}?" if close else f"The keys here are: {', '.join(known)}."
            raise BadValue("is not a known key", fix, key=key)
    return value


def _dotted_key(location: Sequence[str | int], last_key: str | None) -> str:
    """Return pydantic's location as a key such as `rule[2].to`. A wrong item is reported as its list's key."""
    # Pydantic adds "[key]" to the location when a dict's key is wrong, and not its value.
    parts = [part for part in location if part != "[key]"]
    if last_key is not None:
        parts.append(last_key)
    if isinstance(parts[-1], int):
        parts.pop()
    pieces = [f"[{part + 1}]" if isinstance(part, int) else f".{part}" for part in parts]
    return "".join(pieces).removeprefix(".")


def with_defaults(values: Mapping[str, Any], defaults: Mapping[str, Any]) -> dict[str, Any]:
    """Return the values, with the defaults for the keys that they leave out, in nested tables too."""
    merged = dict(defaults)
    for key, value in values.items():
        default = defaults.get(key)
        if isinstance(value, dict) and isinstance(default, dict):
            merged[key] = with_defaults(value, default)
        else:
            merged[key] = value
    return merged
