"""The names in `agent_bridge.__all__`: their members, signatures, record fields and base classes."""

import dataclasses
import inspect
from enum import Enum
from functools import cached_property

import agent_bridge
from tests.public_api.surface import Surface

# Users get these from a `Bridge`, or from its class methods. Their constructors take internal objects.
_BUILT_BY_THE_PROGRAM = ("Bridge", "Hub", "Listener", "Tasks")
_PUBLIC_SPECIAL_METHODS = ("__enter__", "__exit__")


def observe(program):
    return program.describe_in_python(__name__)


def describe(package=agent_bridge):
    surface = Surface()
    for name in package.__all__:
        value = getattr(package, name)
        if inspect.isclass(value):
            _describe_class(surface, name, value, package)
        else:
            surface[name].add_result(value)
    return surface


def _describe_class(surface, name, cls, package):
    entry = surface[name]
    entry.offers.add("is a class")
    for base in cls.__mro__[1:]:
        if base is Exception or base.__name__ in package.__all__:
            entry.offers.add(f"is a {base.__name__}")
    if issubclass(cls, Exception):
        _describe_error(entry, cls, package)
    if dataclasses.is_dataclass(cls):
        _describe_record(entry, cls)
    elif name not in _BUILT_BY_THE_PROGRAM:
        _describe_signature(surface[f"{name}()"], cls)
    for member in set(dir(cls)) - set(dir(Exception)):
        if member in _PUBLIC_SPECIAL_METHODS:
            entry.offers.add(f"has {member}")
        elif not member.startswith("_"):
            _describe_member(surface[f"{name}.{member}"], cls, member)


def _describe_error(entry, cls, package):
    # A new base among the other errors would send this one to a different `except` clause.
    for name in package.__all__:
        other = getattr(package, name)
        if inspect.isclass(other) and issubclass(other, Exception) and not issubclass(cls, other):
            entry.offers.add(f"is not a {name}")
    error = cls("code", "message", "fix")
    for attribute in ("code", "message", "fix"):
        if getattr(error, attribute, None) == attribute:
            entry.offers.add(f"keeps its {attribute}")


def _describe_record(entry, cls):
    """Describe a record by what can be done with it, so that it does not matter how its class is made."""
    fields = dataclasses.fields(cls)
    values = {field.name: field.name for field in fields}
    record = cls(**values)
    entry.offers.add("is a dataclass")
    for name in values:
        entry.offers.add(f"field {name}")
        others = {other: value for other, value in values.items() if other != name}
        if _raises(TypeError, cls, **others):
            entry.requires.add(name)
    facts = {
        "is frozen": _raises(dataclasses.FrozenInstanceError, setattr, record, fields[0].name, "changed"),
        "is keyword-only": all(field.kw_only for field in fields),
        "compares by value": record == cls(**values),
        "is hashable": not _raises(TypeError, hash, record),
        "works with vars()": getattr(record, "__dict__", {}).items() >= values.items(),
    }
    entry.offers.update(fact for fact, holds in facts.items() if holds)


def _describe_member(entry, cls, name):
    member = inspect.getattr_static(cls, name)
    if isinstance(member, classmethod | staticmethod):
        entry.offers.add("is called on the class")
        _describe_signature(entry, getattr(cls, name))
    elif isinstance(member, property | cached_property) or not callable(member):
        entry.offers.add("is an attribute")
    else:
        entry.offers.add("is a coroutine" if inspect.iscoroutinefunction(member) else "is a method")
        # Binding it to any object takes `self` out of its signature.
        _describe_signature(entry, member.__get__(object()))


def _describe_signature(entry, function):
    for position, parameter in enumerate(inspect.signature(function).parameters.values(), 1):
        name = parameter.name
        if parameter.kind is parameter.VAR_POSITIONAL:
            entry.offers.add(f"*args from position {position}")
            continue
        if parameter.kind is parameter.VAR_KEYWORD:
            entry.offers.add("**kwargs")
            continue
        if parameter.kind is not parameter.KEYWORD_ONLY:
            entry.offers.add(f"{name} at position {position}")
        if parameter.kind is not parameter.POSITIONAL_ONLY:
            entry.offers.add(f"{name} by keyword")
        if parameter.default is parameter.empty:
            entry.requires.add(name)
        else:
            entry.offers.add(f"{name} defaults to {_default_text(parameter.default)}")


def _default_text(value):
    """Return the same text for defaults that a caller cannot tell apart, such as 30 and 30.0."""
    if isinstance(value, Enum) and isinstance(value, str):
        return repr(value.value)
    if isinstance(value, float) and value.is_integer():
        return repr(int(value))
    return "a function" if callable(value) else repr(value)


def _raises(kind, function, /, *arguments, **keywords):
    try:
        function(*arguments, **keywords)
    except kind:
        return True
    return False
