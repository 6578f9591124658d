"""Objects that hold tensors, such as a decoder's cache, as arguments and as results.

Such a *holder* crosses the graph's boundary as a dict of its data: the attributes that lead to
tensors, and those made of numbers, strings and None.

    cache.layers[0].keys       {"layers": [{"keys": array, "length": 5, "is_full": False}]}

So what one call returns can be the next call's argument. Its other attributes, such as a device,
are left out of a result, and are compiled in for an argument.
"""

from __future__ import annotations

import dataclasses
import enum
import types
from collections.abc import Iterable

from ch2o.framework import framework_of
from ch2o.interpreter.joins.forms import Fixed, Form, Group, Instance, Leaf, Union
from ch2o.interpreter.state.heap import CONTENTS
from ch2o.interpreter.state.real_objects import slot_names
from ch2o.interpreter.state.values import NUMBERS, Entries, Items
from ch2o.pyvalue import PyValue

_SIMPLE = (*NUMBERS, str, type(None))


class _Plain:
    """An instance that is larger has contents of its own, as a list or a deque has."""


def _is_opened(cls: type) -> bool:
    framework = framework_of(cls)
    return framework is not None and framework.opens_objects


def is_plain_object(value: PyValue) -> bool:
    """Whether its `__dict__` is all that there is to it."""
    cls = type(value)
    if callable(value) or framework_of(cls) or isinstance(value, enum.Enum):
        return False
    has_more = cls.__basicsize__ > _Plain.__basicsize__ or cls.__itemsize__ or slot_names(cls)
    return cls is types.SimpleNamespace or (hasattr(value, "__dict__") and not has_more)


def _items(value: PyValue) -> Iterable[PyValue] | None:
    if type(value) is dict and all(type(key) in (int, str) for key in value):
        return list(value.values())
    return list(value) if type(value) in (list, tuple) else None


def leads_to_tensor(value: PyValue, seen: set[int] | None = None) -> bool:
    seen = set() if seen is None else seen
    if _is_opened(type(value)) or id(value) in seen:
        return _is_opened(type(value))
    seen.add(id(value))
    inner = vars(value).values() if is_plain_object(value) else _items(value) or ()
    return any(leads_to_tensor(each, seen) for each in inner)


def is_data(value: PyValue) -> bool:
    if type(value) in _SIMPLE or leads_to_tensor(value):
        return True
    return (items := _items(value)) is not None and all(map(is_data, items))


def has_tensors(form: Form) -> bool:
    leaf = form.like if isinstance(form, Fixed) else form
    if isinstance(leaf, Leaf):
        return _is_opened(leaf.kind)
    return any(map(has_tensors, form.inside))


def is_simple(form: Form) -> bool:
    """Whether it is made of numbers, strings and None."""
    if isinstance(form, Fixed):
        return type(form.value) in _SIMPLE
    if isinstance(form, Instance):
        return form.cls in (list, dict) and form.keys == (CONTENTS,) and is_simple(form.parts[0])
    if isinstance(form, Group) and form.cls is Entries:
        return {type(key) for key in form.keys} <= {int, str} and all(map(is_simple, form.parts))
    if isinstance(form, Union) or (isinstance(form, Group) and form.cls in (tuple, Items)):
        return all(map(is_simple, form.children))
    return isinstance(form, Leaf)


def with_constants(form: Form, is_held: bool = False) -> Form:
    """The form of a result, in which a holder's static ints and bools will get no outputs."""
    if isinstance(form, Fixed) and is_held and type(form.value) in (bool, int):
        return dataclasses.replace(form, loosen=None)
    if isinstance(form, Instance) and CONTENTS not in form.keys:
        is_held = is_held or has_tensors(form)
    if isinstance(form, Instance | Group):
        parts = tuple(with_constants(part, is_held) for part in form.parts)
        return dataclasses.replace(form, parts=parts)
    return form
