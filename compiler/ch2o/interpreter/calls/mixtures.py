"""Nested lists of numbers whose types depend on the run, as arguments of a rule.

    np.array([[float(v), 1] if v > 0 else [0, 0] for v in x])

Deciding the type of each item would take 2**n calls. But the list is to become one array, so all
that matters is which dtypes occur in it. There is a call for each dtype that they may be promoted
to, on a copy of the list in which every item has that dtype.
"""

from __future__ import annotations

import collections
import contextlib
import dataclasses
import functools
import sys
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from ch2o.graph.ir import FLOAT64, INT64
from ch2o.interpreter.joins import forms, loops
from ch2o.interpreter.joins.forms import Form, Leaf, Union
from ch2o.interpreter.objects import iteration
from ch2o.interpreter.state.heap import CONTENTS, Key
from ch2o.interpreter.state.values import Array, Choice, Series, from_tensor, narrow, type_of
from ch2o.pyvalue import PyValue
from ch2o.tensor import PYTHON, SCALAR, Tensor, ops
from ch2o.tensor.core import as_tensor

import numpy as np

if TYPE_CHECKING:
    from ch2o.interpreter.machine import Interpreter

_FEW = 2  # choices, which are simply decided
_DEEPEST = 16
_EXACT = 2**53  # below this, float64 holds every integer


@dataclasses.dataclass
class _Survey:
    """What nested lists may hold, on any run."""

    vm: Interpreter
    kinds: set[type] = dataclasses.field(default_factory=set)  # with `object` for anything else
    dtypes: set[np.dtype] = dataclasses.field(default_factory=set)
    choices: int = 0

    def is_mixed(self, package: str, options: Sequence[PyValue]) -> bool:
        """Whether a copy is worth making, and would mean the same beside the other arguments."""
        is_varied = self.choices > _FEW and len(self.dtypes) + len(self.kinds) > 2
        if not is_varied or self.kinds == {PYTHON}:
            return is_varied
        # NumPy checks that a Python number fits an integer dtype, but not always one of its own.
        checked = "iu" if np.ndarray in self.kinds else "u"
        is_plain = package == "numpy" and self.kinds <= {PYTHON, SCALAR, np.ndarray}
        return is_plain and not any(_dtype_kind(each) in checked for each in options)

    def visit(self, value: PyValue, depth: int = 0) -> None:
        value = narrow(value)
        if isinstance(value, list | collections.deque):
            value = narrow(self.vm.heap.read(value, CONTENTS))
        if isinstance(value, Choice):
            self.choices += 1
            value = tuple(option for _, option in value.options)
        if isinstance(value, Series):
            self.choices += (_FEW + 1) * bool(value.tail)  # those may have other types
            self._visit_form(value.element)
            value = value.tail
        if isinstance(value, tuple) and depth < _DEEPEST:
            for item in value:
                self.visit(item, depth + 1)
        else:
            self._note(_leaf_of(value))

    def _visit_form(self, form: Form) -> None:
        if isinstance(form, Union) or issubclass(getattr(form, "cls", object), list | tuple):
            self.choices += (_FEW + 1) * isinstance(form, Union)
            for part in form.inside:
                self._visit_form(part)
        elif form is not forms.NOTHING:
            self._note(form if isinstance(form, Leaf) else None)

    def _note(self, leaf: Leaf | Tensor | None) -> None:
        self.kinds.add(object if leaf is None else leaf.kind)
        self.dtypes.update([] if leaf is None else [leaf.dtype])


def _leaf_of(value: PyValue) -> Leaf | Tensor | None:
    if isinstance(value, Array | Tensor):
        return value.tensor if isinstance(value, Array) else value
    return forms.number_leaf(value)


def call(
    vm: Interpreter,
    function: PyValue,
    package: str,
    args: list[PyValue],
    keywords: dict[str, PyValue],
    proceed: Callable[[list[PyValue]], PyValue],
    start: int = 0,
) -> PyValue:
    """`proceed(args)`, with a copy in the place of each such list from `start` on."""
    options = [*args[1:], *keywords.values()]
    # These two promote the Python numbers in a list as operands, which widen no array.
    is_flat = function is np.concatenate and any(each is None for each in options)
    if package in sys.stdlib_module_names or function is np.select or is_flat:
        return proceed(args)
    for position, arg in enumerate(map(narrow, args[start:]), start):
        # Elsewhere than first, a tuple is an index or the like, whose items are not alike.
        if isinstance(arg, list | collections.deque) or (not position and type_of(arg) is tuple):
            survey = _Survey(vm)
            survey.visit(arg)
            if survey.is_mixed(package, options):

                def go_on(copied: PyValue, i: int = position) -> PyValue:
                    given = [*args[:i], copied, *args[i + 1 :]]
                    return call(vm, function, package, given, keywords, proceed, i + 1)

                return _promote(vm, arg, survey, bool(options), go_on)
    return proceed(args)


def _promote(
    vm: Interpreter,
    items: PyValue,
    survey: _Survey,
    must_be_exact: bool,
    proceed: Callable[[PyValue], PyValue],
) -> PyValue:
    tally, seen = vm.heap.born(object()), {dtype: Key("seen", False) for dtype in survey.dtypes}
    if len(seen) > 1:
        _each_leaf(vm, items, lambda leaf: vm.heap.write(tally, seen[leaf.dtype], True))

    def promote(present: list[np.dtype], rest: list[np.dtype]) -> PyValue:
        """Ask about the dtypes that would make a difference. If none occurs, it is the last."""
        if present:
            rest = [d for d in rest if np.result_type(*present, d) != np.result_type(*present)]
        if len(rest) == (0 if present else 1):
            copier = _Copier(vm, np.result_type(*present, *rest), survey.kinds, must_be_exact)
            copied = copier.copy(items)
            return vm.attempt(lambda: proceed(vm.decide(copied)))
        occurs = loops.as_flag(vm.heap.read(tally, seen[rest[0]]))
        if isinstance(occurs, Tensor):
            vm.usually_true.add(occurs.value)
        sides = (functools.partial(promote, p, rest[1:]) for p in ([*present, rest[0]], present))
        return vm.branch(occurs, *sides)

    widest_first = sorted(seen, key=lambda d: ("cfiub".index(d.kind), -d.itemsize))
    return promote([], widest_first)


def _dtype_kind(value: PyValue) -> str:
    """That of an argument which names a dtype."""
    with contextlib.suppress(TypeError, ValueError, SyntaxError):
        return np.dtype(value).kind if isinstance(value, str | type | np.dtype) else "O"
    return "O"


def _each_leaf(vm: Interpreter, value: PyValue, visit: Callable[[Leaf | Tensor], None]) -> bool:
    """It gives False, as the body of a loop that goes on."""
    if isinstance(value := narrow(value), Choice):
        vm.attempt(lambda: _each_leaf(vm, vm.decide(value), visit))
    elif (leaf := _leaf_of(value)) is not None:
        visit(leaf)
    else:
        vm.for_each(value, lambda item: _each_leaf(vm, item, visit))
    return False


@dataclasses.dataclass
class _Copier:
    vm: Interpreter
    dtype: np.dtype
    kinds: set[type]
    must_be_exact: bool  # since another argument may ask for the integers back

    def copy(self, value: PyValue) -> PyValue:
        vm = self.vm
        if isinstance(value := narrow(value), Choice):
            return vm.attempt(lambda: self._option(vm.decide(value)))
        if isinstance(value, Array):
            cast = self._cast(vm.contents(value)).of_kind(np.ndarray)
            return vm.heap.born(Array(cast, value.dense))
        if _leaf_of(value) is not None:
            kind = PYTHON if self.kinds == {PYTHON} else SCALAR
            return from_tensor(self._cast(as_tensor(value)).of_kind(kind))
        copied = vm.heap.new_list()
        vm.for_each(value, lambda item: iteration.append(vm, copied, self.copy(item)))
        return copied

    def _option(self, value: PyValue) -> PyValue:
        """Where a row may be an array, it is one on every path."""
        copied = self.copy(value)
        if np.ndarray in self.kinds and isinstance(copied, list):
            return self.vm.call(np.array, [copied, self.dtype])
        return copied

    def _cast(self, x: Tensor) -> Tensor:
        if self.must_be_exact and x.dtype == INT64 and self.dtype == FLOAT64:
            fits = ops.reduce("Min", (x <= _EXACT) & (x >= -_EXACT))
            x = ops.checked(x, fits, OverflowError("an int beyond 2**53 is listed among floats"))
        return ops.cast(x, self.dtype)
