"""Reads what a real object holds, without running any of its own code."""

from __future__ import annotations

import collections
import threading
import types
from collections.abc import Mapping

from ch2o.interpreter.state.values import CONTAINERS, UNSET
from ch2o.pyvalue import PyValue

SLOTS = (types.MemberDescriptorType, types.GetSetDescriptorType)
_NO_ATTRIBUTES: Mapping[str, PyValue] = types.MappingProxyType({})


def slot_names(cls: type) -> list[str]:
    return [
        name
        for base in cls.__mro__
        for name, found in vars(base).items()
        if isinstance(found, SLOTS) and not name.startswith("__")
    ]


def real_namespace(owner: PyValue) -> Mapping[str, PyValue]:
    if type(owner) is dict:  # a module's globals
        return owner
    if isinstance(owner, type):
        return vars(owner)
    base: PyValue = threading.local if isinstance(owner, threading.local) else object
    if base is object and not type(owner).__dictoffset__:
        return _NO_ATTRIBUTES
    namespace: Mapping[str, PyValue] = base.__getattribute__(owner, "__dict__")
    return namespace


def real_attribute(owner: PyValue, name: str) -> PyValue:
    slot = next((vars(cls)[name] for cls in type(owner).__mro__ if name in vars(cls)), None)
    if not isinstance(slot, SLOTS) or isinstance(owner, type):
        return real_namespace(owner).get(name, UNSET)
    try:
        return slot.__get__(owner)
    except (AttributeError, ValueError):  # an empty slot or closure cell
        return UNSET


def real_items(container: PyValue) -> tuple[PyValue, ...]:
    """A dict's are its pairs. The methods of a subclass are passed over."""
    base = next(cls for cls in (collections.OrderedDict, *CONTAINERS) if isinstance(container, cls))
    return tuple(getattr(base, "items" if issubclass(base, dict) else "__iter__")(container))
