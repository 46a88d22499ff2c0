"""Every name in the API reference has a docstring in NumPy's form."""

import dataclasses
import importlib
import inspect
import re
from functools import cached_property
from pathlib import Path

import pytest
from numpydoc.docscrape import NumpyDocString

REFERENCE = Path(__file__).parents[2] / "docs" / "reference.rst"
MODULES = re.findall(r"^ +(v1circuits\S*)$", REFERENCE.read_text("utf-8"), re.MULTILINE)


def public(module):
    """The functions and classes of its ``__all__``, or else those that it defines."""
    own = [n for n, v in vars(module).items() if getattr(v, "__module__", "") == module.__name__]
    for name in getattr(module, "__all__", own):
        item = getattr(module, name)
        if not name.startswith("_") and (inspect.isclass(item) or is_function(item)):
            yield name, item
            if inspect.isclass(item):
                yield from ((f"{name}.{n}", member) for n, member in members(item))


def is_function(item):
    return inspect.isroutine(inspect.unwrap(item))


def members(cls):
    """The public methods and properties that the project gives a class."""
    ours = [base for base in cls.__mro__ if base.__module__.startswith("v1circuits")]
    for name in sorted({name for base in ours for name in vars(base) if name[0] != "_"}):
        member = getattr(cls, name, None)
        if isinstance(member, cached_property):
            yield name, property(member.func)
        elif isinstance(member, property) or (
            callable(member) and getattr(member, "__module__", "").startswith("v1circuits")
        ):
            yield name, member


def parameters(item):
    if isinstance(item, property):
        return []
    if inspect.isclass(item) and not hasattr(item, "_fields"):
        item = item.__init__
        if not inspect.isfunction(item) or item.__module__ == "typing":
            return []
    return [p for p in inspect.signature(item).parameters.values() if p.name not in ("self", "cls")]


def faults(item):
    text = inspect.getdoc(item)
    if inspect.isclass(item):
        record = dataclasses.is_dataclass(item) or hasattr(item, "_fields")
        # A class needs its own, and Python gives a record its signature for one.
        if not vars(item).get("__doc__") or (record and text.startswith(f"{item.__name__}(")):
            text = None
    if not text:
        yield "has no docstring"
        return
    doc = NumpyDocString(text)
    if len(doc["Summary"]) != 1:
        yield "has no summary of one line"

    entries = doc["Parameters"] + doc["Other Parameters"] + doc["Attributes"]
    for entry in entries:
        # Prose that runs on to a second line leaves a long type, and a description in lower case.
        ran_on = len(entry.type.split()) > 6 and re.match("[a-z(]", "".join(entry.desc))
        if not entry.desc or ran_on or entry.type.endswith("."):
            yield f"must describe {entry.name} on a line of its own"
    described = {name.strip(" \\*") for entry in entries for name in entry.name.split(",")}
    taken = parameters(item)
    for parameter in taken:
        if parameter.name not in described and not parameter.name.startswith("_"):
            yield f"does not describe {parameter.name}"
    if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in taken):
        listed = {name.strip(" \\*") for e in doc["Parameters"] for name in e.name.split(",")}
        for name in sorted(listed - {parameter.name for parameter in taken}):
            yield f"describes {name}, which it does not take"

    if not isinstance(item, type | property):
        gives = inspect.signature(item).return_annotation not in (None, "None")
        if gives and not doc["Returns"] + doc["Yields"]:
            yield "does not say what it returns"


@pytest.mark.parametrize("module", MODULES)
def test_public_names_are_documented(module):
    items = public(importlib.import_module(module))
    found = [f"{module}.{name} {fault}" for name, item in items for fault in faults(item)]
    assert not found, "\n".join(found)


def test_the_reference_lists_every_public_module_of_the_top_level():
    import v1circuits

    shown = [getattr(v1circuits, name) for name in v1circuits.__all__]
    assert {"v1circuits", *(m.__name__ for m in shown if inspect.ismodule(m))} <= set(MODULES)


SOUND = """Double.

Parameters
----------
x : int
    A number.

Returns
-------
int
    Twice that.
"""


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        (None, "has no docstring"),
        (SOUND.replace("Double.", "Double\nit."), "has no summary of one line"),
        (SOUND.replace("x : int", "y : int"), "does not describe x"),
        (SOUND.replace("x : int", "x, y : int"), "describes y, which it does not take"),
        (SOUND.replace("int\n    A number.", "a number"), "must describe x on a line of its own"),
        (
            SOUND.replace("int\n    A", "the one that is to be doubled, as a\n    whole"),
            "must describe x on a line of its own",
        ),
        (SOUND.partition("Returns")[0], "does not say what it returns"),
    ],
)
def test_each_kind_of_fault_is_found(text, fault):
    def double(x: int) -> int:
        return 2 * x

    double.__doc__ = SOUND
    assert not list(faults(double))
    double.__doc__ = text
    assert fault in faults(double)
