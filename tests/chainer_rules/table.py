"""The format of the operator table, whose rows are in `tables/`, one family a module.

A module lists its rows in `ROWS`, and may map names to sentences for docs/support.md in `REFUSED`
and in `LIMITS`:

    ROWS = [Row("F.relu F.tanh", lambda x: F.relu(x) + F.tanh(x), [(2, 3)], [(5, 1)])]

A row is compiled from its first call and run on all of them, once for each dtype. In a call,

- a tuple of ints is the shape of a Variable of normal draws, in the dtype under test;
- `uniform`, `values`, `ints`, `bools` and `array` give other tensors;
- other lists and tuples hold more of these; anything else, an ndarray included, is passed as it is.
"""

import dataclasses
import importlib
import inspect
import pkgutil
from collections.abc import Callable
from pathlib import Path

import ch2o  # noqa: F401  Chainer imports only after it

import chainer
import numpy as np

FLOATS = ("float32", "float16", "float64")


@dataclasses.dataclass(frozen=True)
class Argument:
    """An argument that is made from a random generator and the dtype under test."""

    make: Callable


def uniform(low, high, *shape):
    return Argument(lambda r, dtype: _variable(r.uniform(low, high, shape), dtype))


def values(*items):
    """A Variable with these elements, or rows."""
    return Argument(lambda r, dtype: _variable(items, dtype))


def ints(low, high, *shape):
    """An int32 array of draws from `range(low, high)`."""
    return Argument(lambda r, dtype: r.integers(low, high, shape, np.int32))


def bools(*shape):
    return Argument(lambda r, dtype: np.asarray(r.random(shape) < 0.5))


def array(argument):
    """The array of what would be a Variable."""
    return Argument(lambda r, dtype: _made(argument, r, dtype).array)


def _variable(data, dtype):
    with np.errstate(over="ignore"):
        return chainer.Variable(np.asarray(data, dtype))


def _made(argument, r, dtype):
    if isinstance(argument, Argument):
        return argument.make(r, dtype)
    if isinstance(argument, tuple) and all(type(size) is int for size in argument):
        return _variable(r.standard_normal(argument), dtype)
    if isinstance(argument, list | tuple):
        return type(argument)(_made(item, r, dtype) for item in argument)
    return argument


class Row:
    """One model and its calls.

    covers: the public names that it tests, as "F.relu L.Linear Variable.__add__".
    model: a function. With `link=True`, a function of no arguments that makes the model.
    failing: more calls, on which Chainer raises and so the graph must fail.
    pins: whether weights or arguments force any pin.
    tolerance: the least one, for rows that lose more digits than their dtype usually does.
    gradient: False if Chainer itself cannot differentiate the row, or why ch2o refuses to.
    random: the results are draws, so only their structure, shapes and dtypes are compared.
    """

    def __init__(
        self,
        covers,
        model,
        *calls,
        failing=(),
        dtypes=FLOATS,
        link=False,
        pins=False,
        train=False,
        stateful=False,
        tolerance=0.0,
        gradient=True,
        random=False,
    ):
        if len(calls) < 2:
            raise ValueError(f"the row of {covers} needs a call besides its example")
        self.covers, self._model, self._calls, self._failing = covers.split(), model, calls, failing
        self.dtypes, self.link, self.pins, self.train = dtypes, link, pins, train
        self.stateful, self.tolerance = stateful, tolerance
        self.gradient, self.random = gradient, random

    def model(self, dtype):
        if not self.link:
            return self._model
        with chainer.using_config("dtype", np.dtype(dtype)):
            return self._model()

    def calls(self, dtype):
        return _made(list(self._calls), np.random.default_rng(0), dtype)

    def failing(self, dtype):
        return _made(list(self._failing), np.random.default_rng(1), dtype)


def _modules():
    for module in pkgutil.iter_modules([str(Path(__file__).with_name("tables"))]):
        yield importlib.import_module(f"chainer_rules.tables.{module.name}")


def rows():
    """Every row, by a name such as `activation-F.relu` or `activation-F.relu-2`."""
    named = {}
    for module in _modules():
        seen = []
        for row in module.ROWS:
            seen.append(row.covers[0])
            count = seen.count(row.covers[0])
            name = f"{module.__name__.rpartition('.')[2]}-{row.covers[0]}"
            named[name if count == 1 else f"{name}-{count}"] = row
    return named


def _merged(attribute):
    return {k: v for module in _modules() for k, v in getattr(module, attribute, {}).items()}


def refused():
    """The reason for each public name that does not compile."""
    return _merged("REFUSED")


def limits():
    """What a name that compiles does not cover."""
    return _merged("LIMITS")


def tested_elsewhere():
    """The test file of each model that is too large for a row."""
    return _merged("TESTED_ELSEWHERE")


def public(prefix):
    """The names of all of Chainer's functions, for "F", or links, for "L"."""
    if prefix == "F":
        found = inspect.getmembers(chainer.functions, inspect.isfunction)
    else:
        found = inspect.getmembers(chainer.links, inspect.isclass)
    return [f"{prefix}.{name}" for name, _ in found]


def target(name):
    """The function, link or member that a name in `covers` stands for."""
    owner, _, member = name.partition(".")
    owners = {"F": chainer.functions, "L": chainer.links, "D": chainer.distributions}
    return getattr(owners[owner] if owner in owners else getattr(chainer, owner), member)
