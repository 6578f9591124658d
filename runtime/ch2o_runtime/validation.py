"""Checks JSON against the types that declare it, so that a damaged file fails as it is read."""

from __future__ import annotations

import functools
import types
import typing

_hints = functools.cache(functools.partial(typing.get_type_hints, include_extras=True))


def misfit(value: object, hint: object) -> str | None:
    """The path to a part that is missing or of the wrong type. Unknown fields are allowed."""
    origin, args = typing.get_origin(hint), typing.get_args(hint)
    parts: list[tuple[object, object, object]]
    if origin in (typing.Union, types.UnionType):
        return "" if all(misfit(value, option) is not None for option in args) else None
    if origin is typing.Literal:
        return None if value in args else ""
    if origin is typing.NotRequired:
        return None if value is ... else misfit(value, args[0])
    if isinstance(value, dict) and typing.is_typeddict(hint):
        parts = [(key, value.get(key, ...), each) for key, each in _hints(hint).items()]
    elif isinstance(value, dict) and origin is dict:
        parts = [(key, item, args[1]) for key, item in value.items()]
    elif isinstance(value, list) and origin is list:
        parts = [(i, item, args[0]) for i, item in enumerate(value)]
    elif isinstance(value, list) and origin is tuple and len(value) == len(args):
        parts = [(i, *pair) for i, pair in enumerate(zip(value, args))]
    else:
        return None if type(value) is hint or (hint is float and isinstance(value, int)) else ""
    paths = ((key, misfit(item, each)) for key, item, each in parts)
    return next((f"[{key!r}]{path}" for key, path in paths if path is not None), None)
