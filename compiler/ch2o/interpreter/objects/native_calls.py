"""Calls that are made for real, because the function is pure and its arguments are static."""

from __future__ import annotations

import collections
import enum
import types
import weakref
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, TypeVar

from ch2o.errors import Unsupported
from ch2o.graph.builder import current
from ch2o.interpreter import registry
from ch2o.interpreter.objects import labels, lists, namespaces
from ch2o.interpreter.state import budget
from ch2o.interpreter.state.heap import CONTENTS
from ch2o.interpreter.state.signals import Raised
from ch2o.interpreter.state.values import (
    ATOMS,
    UNSET,
    Array,
    Bound,
    Choice,
    Defined,
    Entries,
    Items,
    Label,
    Namespace,
    Range,
    Record,
    Series,
    Text,
    TupleStandIn,
    holder_of,
    identical,
    narrow,
    retuple,
    type_of,
)
from ch2o.process import quiet
from ch2o.pyvalue import PyValue
from ch2o.tensor import Tensor, static
from ch2o.tensor.core import as_tensor

import numpy as np

if TYPE_CHECKING:
    from ch2o.interpreter.machine import Interpreter

_Result = TypeVar("_Result")
_INERT = (*ATOMS, type, enum.Enum, types.ModuleType, types.UnionType, types.GenericAlias)
_CONTAINERS = (list, dict, set, collections.OrderedDict, collections.deque)
_DEEPEST_TEXT = 2


class NotStatic(Exception):
    def __init__(self, value: PyValue) -> None:
        self.value = value


def run(function: Callable[..., _Result], /, *args: PyValue, **keywords: PyValue) -> _Result:
    try:
        with quiet(), np.errstate(all="ignore"):
            result = function(*args, **keywords)
    except MemoryError:
        raise budget.exceeded("this static value does not fit in memory") from None
    except RecursionError:
        raise
    except Exception as error:
        raise Raised(error, current().location, "python") from None
    budget.check_result(result)
    return result


def is_inert(value: PyValue) -> bool:
    """Whether native code can be given this object."""
    pure = registry.is_pure(type(value)) or (callable(value) and registry.is_pure(value))
    return pure or isinstance(value, _INERT)


class Bridge:
    """Turns values into real objects and back. With `insists`, it pins what is not static."""

    def __init__(self, vm: Interpreter, insists: str = "") -> None:
        self.vm, self.insists = vm, insists
        # Each real object that was made, and the value behind it.
        self.sources: dict[int, tuple[PyValue, PyValue]] = {}

    def real(self, value: PyValue) -> PyValue:
        if isinstance(value, _INERT):
            return value
        value = narrow(value)
        if isinstance(value, Choice) and not self.insists:
            if any(isinstance(option, Array | Tensor) for _, option in value.options):
                raise NotStatic(value)
        value = self.vm.decide(value)
        real = self._convert(value)
        self.sources[id(real)] = real, value
        return real

    def _convert(self, value: PyValue) -> PyValue:
        if isinstance(value, Array | Tensor):
            tensor = self.vm.contents(value) if isinstance(value, Array) else value
            plain = isinstance(value, Tensor) or tensor.kind is np.ndarray
            if not plain or (tensor.const is None and not self.insists):
                raise NotStatic(value)
            real = static(tensor, self.insists)
            return real.view() if isinstance(real, np.ndarray) else real
        if isinstance(value, tuple):
            items, cls = [self.real(item) for item in value], type_of(value)
            return cls(items) if isinstance(value, TupleStandIn) else retuple(cls, items)
        if isinstance(value, slice) or (self.insists and isinstance(value, Range)):
            return type_of(value)(*map(self.real, (value.start, value.stop, value.step)))
        if isinstance(value, Series) and self.insists:
            return self.real(tuple(lists.static_items(self.vm, value)))
        if isinstance(value, Label):
            return labels.read(self.vm, value)
        if isinstance(value, Text) and self.insists:
            return run(value.make, *map(self.real, value.operands))
        if isinstance(value, Namespace):
            return {k: self.real(item) for k, item in namespaces.entries(self.vm, value).items()}
        if type(value) in _CONTAINERS:
            self.vm.order_matters.add(id(value))
            held = self.vm.decide(self.vm.heap.read(value, CONTENTS))
            if isinstance(held, Entries):
                return type(value)((self.real(k), self.real(item)) for k, item in held.items())
            return type(value)(self.real(tuple(held) if isinstance(held, frozenset) else held))
        if isinstance(value, Defined):
            value = value.native
        if isinstance(value, Bound):
            return self.real(value.function).__get__(self.real(value.instance))
        if isinstance(value, np.ndarray):  # of strings, say, which the heap does not track
            frozen = value.view()
            frozen.flags.writeable = False
            return frozen
        if isinstance(value, frozenset) or (type_of(value) is type(value) and is_inert(value)):
            return value
        raise NotStatic(value)

    def value(self, real: PyValue) -> PyValue:
        heap = self.vm.heap
        if id(real) in self.sources:
            return self.sources[id(real)][1]
        if isinstance(real, tuple):
            return retuple(type(real), [self.value(item) for item in real])
        if type(real) is np.ndarray and real.dtype.kind in "biufc":
            # The arguments are lent read-only, so a view of one says nothing about itself.
            lent = (each for each, _ in self.sources.values() if isinstance(each, np.ndarray))
            is_view = any(np.may_share_memory(real, each) for each in lent)
            writeable = real.flags.writeable or (None if is_view else False)
            return heap.born(Array(as_tensor(real), real.flags.c_contiguous, None, writeable))
        if type(real) in _CONTAINERS:
            if isinstance(real, dict):
                return heap.new(type(real), Entries((k, self.value(v)) for k, v in real.items()))
            if isinstance(real, set):
                return heap.new(set, frozenset(real))
            return heap.new(type(real), Items(map(self.value, real)))
        if isinstance(real, Iterator):
            return self.vm.call(iter, [tuple(map(self.value, real))])
        return real


def static_value(vm: Interpreter, value: PyValue, what: str) -> PyValue:
    """The real object, for a use that needs one. Inputs are pinned if that helps."""
    try:
        return Bridge(vm, what).real(value)
    except NotStatic as failure:
        raise Unsupported(
            f"{what} must be plain data, but holds a {type_of(failure.value).__name__}"
        ) from None


def key_of(vm: Interpreter, value: PyValue) -> PyValue:
    """A value as the key of a dict or set."""
    value = vm.decide(value)
    if isinstance(value, tuple):
        return retuple(type(value), [key_of(vm, item) for item in value])
    if type_of(value).__hash__ is None:
        raise TypeError(f"unhashable type: {type_of(value).__name__!r}")
    if isinstance(value, Tensor | Series | Text | Label):
        return static_value(vm, value, "a key")
    if isinstance(value, _INERT):
        return value
    referent = value() if type(value) is weakref.ref else value
    hasher: object = type_of(referent).__hash__
    by_value = hasher is not object.__hash__ and not isinstance(referent, (Array, *_INERT))
    if by_value and (isinstance(value, Bound | Range) or not _is_as_it_was(vm, referent)):
        raise Unsupported("a key with its own `__hash__` cannot be compiled", "Use a tuple.")
    if _has_uncertain_identity(vm, referent):
        raise Unsupported("which object this key is, is known only at run time", "Use an index.")
    return value


def _is_as_it_was(vm: Interpreter, value: PyValue) -> bool:
    """Whether native code, which does not see the heap, sees its attributes as they are."""
    heap = vm.heap
    return heap.age_of(id(value)) < 0 and all(
        identical(heap.read(value, name), heap.original((id(value), name)))
        for name in (() if isinstance(value, Record) else heap.names_in_order(value))
    )


def _has_uncertain_identity(vm: Interpreter, value: PyValue) -> bool:
    """Whether a branch or a loop has made it in the place of one of several older objects."""
    heap = vm.heap
    value = vm.decide(holder_of(value))
    others = (each for each in heap.aliases(value).values() if type(each) is type(value))
    return any(heap.age_of(id(each)) < heap.age_of(id(value)) for each in others)


class _Placeholder:
    def __repr__(self) -> str:
        return "..."

    def __format__(self, spec: str) -> str:
        return "..."


def text(vm: Interpreter, make: Callable[..., str], *operands: PyValue) -> str | Text:
    """The string `make(*operands)`, which need not be known unless it is used as a name."""
    bridge, reals, known = Bridge(vm), [], True
    # One string that varies among static operands gives a few more strings, or another label.
    varying = [each for each in map(narrow, operands) if not isinstance(each, _INERT)]
    is_listable = len(varying) == 1 and _is_one_of_strings(varying[0]) and make is not itself
    for operand in operands:
        try:
            if not is_listable and any(isinstance(x, Choice | Label) for x in _within(vm, operand)):
                raise NotStatic(operand)
            reals.append(bridge.real(operand))
        except NotStatic:
            known = False
            reals.append(operand.template if isinstance(operand, Text) else _Placeholder())
    if known:
        return run(make, *reals)
    try:
        template = make(*reals)
    except Exception:  # `%d` takes no placeholder
        template = next((real for real in reals if isinstance(real, str)), "...")
    return Text(template, make, tuple(_as_it_is_now(vm, operand) for operand in operands))


def joined(vm: Interpreter, separator: PyValue, parts: lists.Run) -> str | Text:
    """`separator.join(parts)`, in the one form that a graph can return."""
    if isinstance(parts, Series):
        return Text("...", str.join, (separator, lists.retyped(parts, tuple)))
    made = text(vm, lambda glue, *texts: glue.join(texts), separator, *parts)
    if isinstance(made, Text):
        return Text(made.template, str.join, (made.operands[0], made.operands[1:]))
    return made


def itself(value: PyValue) -> PyValue:
    """As the maker of a text: for a message, which is never worth a branch."""
    return value


def _is_one_of_strings(value: PyValue) -> bool:
    options = [option for _, option in value.options] if isinstance(value, Choice) else [value]
    return all(type(option) in (str, Label) for option in options)


def _within(vm: Interpreter, value: PyValue, depth: int = 0) -> Iterator[PyValue]:
    """The value, and the labels that it holds."""
    if isinstance(value := narrow(value), Label) or not depth:
        yield value
    if type(value) in _CONTAINERS and depth <= _DEEPEST_TEXT:
        value = narrow(vm.heap.read(value, CONTENTS))
    if isinstance(value, tuple | Entries):
        for item in value.values() if isinstance(value, Entries) else value:
            yield from _within(vm, item, depth + 1)


def _as_it_is_now(vm: Interpreter, value: PyValue, depth: int = 0) -> PyValue:
    """A copy that later changes do not reach, since a `Text` is made only when it is needed."""
    heap, value = vm.heap, narrow(value)
    if depth > _DEEPEST_TEXT or isinstance(value, Array | Namespace) or heap.staleness(value):
        return UNSET  # using the text as a name is then refused
    if type(value) in _CONTAINERS:
        return heap.new(type(value), _as_it_is_now(vm, heap.read(value, CONTENTS), depth))
    if isinstance(value, Entries):
        return Entries((key, _as_it_is_now(vm, item, depth + 1)) for key, item in value.items())
    if isinstance(value, tuple):
        return retuple(type(value), [_as_it_is_now(vm, item, depth + 1) for item in value])
    return value
