"""The params of a call to a built-in method, checked with pydantic."""

from functools import cache
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, Field, TypeAdapter, ValidationError

from agent_bridge.protocol.encoding import is_unicode
from agent_bridge.protocol.errors import malformed

T = TypeVar("T")

_LONGEST_MS = 7 * 86_400_000
_MOST_HOURS = 100_000
# Our words for pydantic's types of error. Its own would quote the caller's text.
_REASONS = {
    "greater_than_equal": "is out of range",
    "less_than_equal": "is out of range",
    "value_error": "has a value that it may not have",
}
_WRONG_TYPE = "is missing or of the wrong type"


def _require_unicode(text: str) -> str:
    if not is_unicode(text):
        raise ValueError("a lone surrogate")
    return text


_Text = Annotated[str, AfterValidator(_require_unicode)]
_TEXT = TypeAdapter[str](_Text)
_TEXTS = TypeAdapter(list[_Text])
_FLAG = TypeAdapter(bool)
_OBJECT = TypeAdapter(dict[str, Any])
_OBJECTS = TypeAdapter(list[dict[str, Any]])
_HOURS = TypeAdapter[float](Annotated[float, Field(ge=0, lt=_MOST_HOURS)])


@cache
def _integer_up_to(most: int) -> TypeAdapter[int]:
    return TypeAdapter(Annotated[int, Field(ge=0, le=most)])


class Params:
    """The params of one call, for the thread that runs it. A null counts as absent.

    A param is checked when the method reads it. Callers send params that a method ignores, or reads only in some
    cases, and those are never a reason to refuse a call.
    """

    def __init__(self, value: Any) -> None:
        # Some clients send an empty list for no params.
        if value == []:
            value = {}
        if not isinstance(value, dict):
            raise malformed("this method takes its params by name")
        self.raw: dict[str, Any] = value

    def __contains__(self, key: str) -> bool:
        return self.raw.get(key) is not None

    def text(self, key: str) -> str:
        return self._checked(key, _TEXT)

    def optional_text(self, key: str) -> str | None:
        return self.text(key) if key in self else None

    def texts(self, key: str) -> tuple[str, ...]:
        return tuple(self._checked(key, _TEXTS)) if key in self else ()

    def flag(self, key: str) -> bool:
        return self._checked(key, _FLAG) if key in self else False

    def optional_integer(self, key: str, most: int) -> int | None:
        return self._checked(key, _integer_up_to(most)) if key in self else None

    def seconds(self, key: str, default: float) -> float:
        """Return in seconds a param that is given in milliseconds."""
        milliseconds = self.optional_integer(key, _LONGEST_MS)
        return default if milliseconds is None else milliseconds / 1000

    def optional_hours(self, key: str) -> float | None:
        return self._checked(key, _HOURS, "is not a number of hours") if key in self else None

    def optional_object(self, key: str) -> dict[str, Any] | None:
        return self._checked(key, _OBJECT, "is not an object") if key in self else None

    def objects(self, key: str) -> list["Params"]:
        items = self._checked(key, _OBJECTS) if key in self else []
        return [Params(item) for item in items]

    def _checked(self, key: str, adapter: TypeAdapter[T], reason: str | None = None) -> T:
        try:
            return adapter.validate_python(self.raw.get(key), strict=True)
        except ValidationError as failure:
            reason = reason or _REASONS.get(failure.errors()[0]["type"], _WRONG_TYPE)
            raise malformed(f"`{key}` {reason}") from None
