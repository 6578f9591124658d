"""Stores the defaults of run-time parameters, so that a call may leave them out as in Python.

    def first(x, limit=2, mask=None): ...        compiled from (x, 3, mask)

`limit` is an int of the graph, so 2 is stored for it. `mask` is an array of the graph, which cannot
take None, so a call must give it.
"""

from __future__ import annotations

import inspect

from ch2o.compile import binding
from ch2o.framework import FRAMEWORKS
from ch2o.pyvalue import PyValue
from ch2o_runtime import Error
from ch2o_runtime.arguments import Binder, Feed
from ch2o_runtime.signature import Signature, encode, leaves

import numpy as np

_IMMUTABLE = bool | int | float | str | np.generic | None


def add_defaults(
    signature: Signature, model: PyValue, examples: binding.Examples, writes_arguments: bool
) -> None:
    declared = binding.signature_of(model).parameters
    given = {each.name: each.example for each in binding.bind(model, examples)}
    for parameter in signature["parameters"]:
        name = parameter["name"]
        default = declared[name].default if name in declared else inspect.Parameter.empty
        if default is inspect.Parameter.empty or not any(leaves(parameter["spec"])):
            continue
        parameter["default"] = None
        if _is_like(default, given[name], writes_arguments) and not _is_wrapped(model):
            feed: Feed = {}
            try:
                Binder(signature).feeders[name](default, feed)
            except Error:
                continue
            parameter["default"] = {key: encode(value) for key, value in feed.items()}


def _is_like(default: PyValue, example: PyValue, must_be_immutable: bool) -> bool:
    """The runtime takes an array for a tensor, but Python may treat the two differently.

    What a model writes into its default, Python keeps for the next call, and the graph does not.
    """
    if must_be_immutable and not isinstance(default, _IMMUTABLE | tuple):
        return False
    if isinstance(default, list | tuple) and isinstance(example, list | tuple):
        pairs = zip(default, example * len(default))  # a list may have any length
    elif type(default) is not type(example):
        return False
    elif isinstance(default, dict):
        pairs = zip(default.values(), map(example.get, default))
    else:
        return True
    return all(_is_like(*pair, must_be_immutable) for pair in pairs)


def _is_wrapped(model: PyValue) -> bool:
    """A decorator may supply a missing argument itself. Those of the frameworks do not."""

    def is_users(wrapper: PyValue) -> bool:
        module = getattr(wrapper, "__globals__", {}).get("__name__", "")
        return all(module.partition(".")[0] != each.package for each in FRAMEWORKS)

    entry = binding.entry_point(model)
    ends = (inspect.unwrap(each, stop=is_users) for each in (entry, type(entry).__call__))
    return any(hasattr(each, "__wrapped__") for each in ends)
