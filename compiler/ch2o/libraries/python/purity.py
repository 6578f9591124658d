"""Which of Python's callables may run at compile time, when their arguments are static."""

from __future__ import annotations

import cmath
import collections
import dataclasses
import decimal
import enum
import fractions
import functools
import importlib.metadata
import importlib.util
import inspect
import json
import logging
import math
import os.path
import re
import statistics
import types
import typing

from ch2o.interpreter.registry import pure

_IMMUTABLE = (
    *(bool, int, float, complex, str, bytes, range, slice, frozenset),
    *(fractions.Fraction, decimal.Decimal, re.Pattern, re.Match),
)


@functools.cache
def _pure_callables() -> dict[int, object]:
    found: list[object] = [*_IMMUTABLE, ascii, bin, chr, hex, oct, ord, issubclass]
    for owner in (*_IMMUTABLE, math, cmath):
        found += vars(owner).values()
    found += [re.compile, re.findall, re.fullmatch, re.match, re.search, re.split, re.sub]
    found += [statistics.mean, statistics.median, json.dumps, json.loads, logging.getLogger]
    found += [os.path.basename, os.path.join, os.path.splitext, inspect.isclass]
    found += [collections.namedtuple, dataclasses.field, typing.get_args, typing.get_origin]
    found += [enum.EnumType.__call__, enum.EnumType.__getitem__, enum.EnumType.__iter__]
    found += [type.__or__, type.__ror__, types.UnionType.__or__, type.mro, type.__subclasses__]
    # What is installed is taken to stay so, as it is for an `import` statement.
    found += [__import__, importlib.import_module, importlib.util.find_spec]
    found += [importlib.metadata.version]
    found += [types.GenericAlias.__getitem__, types.GenericAlias.__or__, types.GenericAlias.__ror__]
    return {id(each): each for each in found if callable(each)}


@pure
def is_pure(function: object) -> bool:
    return id(function) in _pure_callables()
