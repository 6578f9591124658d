"""`copy.copy` and `copy.deepcopy`.

Plain containers and objects are copied place by place, so that a list of run-time length or a
value of several types costs no loop and no branch. An object whose class takes part in copying,
through `__deepcopy__`, `__getstate__` and the like, is handed to the source of the `copy` module,
which calls back here for its parts.
"""

from __future__ import annotations

import collections
import copy
import copyreg
import dataclasses
import types
import weakref
from collections.abc import Callable
from typing import TYPE_CHECKING

from ch2o.errors import Unsupported
from ch2o.interpreter.calls import source_calls
from ch2o.interpreter.joins.forms import Fixed, Form, Instance
from ch2o.interpreter.objects import attributes, namespaces, native_calls, sameness
from ch2o.interpreter.registry import intrinsic, member, replacement
from ch2o.interpreter.state import views
from ch2o.interpreter.state.heap import CONTENTS, MOVED, Elements
from ch2o.interpreter.state.real_objects import slot_names
from ch2o.interpreter.state.values import (
    CONTAINERS,
    Array,
    Bound,
    Choice,
    Closure,
    Defined,
    Entries,
    Items,
    Label,
    Marker,
    Namespace,
    Poison,
    Range,
    Series,
    Text,
    TupleStandIn,
    narrow,
    real_of,
    retuple,
    type_of,
)
from ch2o.pyvalue import PyValue
from ch2o.tensor import Tensor, ops

import numpy as np

if TYPE_CHECKING:
    from ch2o.interpreter.machine import Interpreter

_UNCHANGING = (
    *(Tensor, Closure, Defined, Range, Text, Label, Marker, Poison, frozenset, property),
    *(weakref.ref, types.FunctionType, types.BuiltinFunctionType, type(NotImplemented)),
)
_PLAIN = (
    *(*CONTAINERS, collections.OrderedDict, collections.defaultdict),
    *(types.SimpleNamespace, object),
)
_HOOKS = frozenset(
    """
    __copy__ __deepcopy__ __reduce__ __reduce_ex__ __getstate__ __setstate__ __getnewargs__
    __getnewargs_ex__ __new__ __getattr__ __getattribute__
    """.split()
)
_IMMUTABLE_TYPE, _HEAP_TYPE = 1 << 8, 1 << 9  # of CPython's flags of a class
_OF_NAMED_TUPLES = {"__new__", "__getnewargs__"}


def _is_plain(cls: type) -> bool:
    """Whether copying an instance runs none of the class's own code."""
    if cls in (*_PLAIN, tuple, Items):
        return True
    own = [vars(base) for base in cls.__mro__ if base not in (*_PLAIN, tuple)]
    names = {name for members in own for name in members}
    if cls in copyreg.dispatch_table or not _is_written_in_python(cls):
        return False
    if issubclass(cls, tuple):  # a named tuple, unless it is a subclass of one
        return len(own) == 1 and "_fields" in names and names & _HOOKS == _OF_NAMED_TUPLES
    if issubclass(cls, CONTAINERS) and any(callable(m) for each in own for m in each.values()):
        return False  # its methods may add the items
    return not (names & _HOOKS or {"__slots__", "__setattr__"} <= names)


def _is_written_in_python(cls: type) -> bool:
    """Whether it only adds Python to one of the plain classes, and is none of our stand-ins."""
    return all(
        base.__flags__ & (_HEAP_TYPE | _IMMUTABLE_TYPE) == _HEAP_TYPE
        and not base.__module__.startswith("ch2o.")
        for base in cls.__mro__
        if base not in (*_PLAIN, tuple)
    )


class _ObjectCopier:
    """One deep copy. `made` is Python's memo: the copy of each object, by the object's id."""

    def __init__(self, vm: Interpreter, memo: PyValue) -> None:
        self.vm, self.heap, self.memo = vm, vm.heap, memo
        self.made = dict(self._memo_entries())
        self.choices: list[Choice] = []  # those whose options are being copied
        self.numbers = sameness.Renumbering(vm)
        self.views: list[Array] = []  # those that have been copied, and may have another name

    def _memo_entries(self) -> Entries:
        held = narrow(self.heap.read(self.memo, CONTENTS))
        if not isinstance(held, Entries):
            raise Unsupported(
                "which objects this copies is known only at run time", "Copy them by hand."
            )
        return held

    def publish(self) -> None:
        self.heap.write(self.memo, CONTENTS, Entries(self.made))

    def copy(self, value: PyValue) -> PyValue:
        value = narrow(value)
        if isinstance(value, Choice):
            self.choices.append(value)
            options = tuple((flag, self.copy(option)) for flag, option in value.options)
            self.choices.pop()
            return Choice(options)
        if _is_unchanging(value):
            return value
        if _address(value) in self.made:
            return self.made[_address(value)]
        if isinstance(value, Entries):
            return Entries((self._key(key), self.copy(item)) for key, item in value.items())
        if isinstance(value, Namespace):
            return self.heap.new_dict(self.copy(namespaces.entries(self.vm, value)))
        if isinstance(value, slice):
            return slice(*self.copy((value.start, value.stop, value.step)))
        if isinstance(value, types.MethodType):
            return Bound(value.__func__, self.copy(self.heap.wrap(value.__self__)))
        if isinstance(value, Bound):
            is_builtin = isinstance(value.function, Defined)
            return value if is_builtin else Bound(value.function, self.copy(value.instance))
        if isinstance(value, Series):
            return self._series(value)
        if isinstance(value, Array):
            return self._array(value)
        if not _is_plain(type(value)) or self.heap.knows(value, "__dict__"):
            return self._by_protocol(value)
        if isinstance(value, tuple):
            items = retuple(type(value), [self.copy(item) for item in value])
            return value if all(a is b for a, b in zip(items, value)) else items
        made = self.heap.new(type(value))
        self.numbers.give(value, made)
        return _fill(self.vm, self._note(value, made), value, self.copy)

    def _key(self, key: PyValue) -> PyValue:
        return native_calls.key_of(self.vm, self.copy(key))

    def _note(self, original: PyValue, made: PyValue) -> PyValue:
        """The copies of objects that may be one object may be one too."""
        heap, root = self.heap, sameness.root_of(original)
        aliases = [original, *(each for each in heap.aliases(root).values() if each is not root)]
        if root is not original and len(aliases) > 1:
            self.views.append(original)
        aliases += [each for each in self.views if sameness.may_be_one(heap, each, original)]
        for alias in aliases:
            if isinstance(alias, Marker):
                heap.link(made, [alias] if isinstance(original, Elements) else [])
            elif _address(alias) in self.made:
                self._link(made, self.made[_address(alias)])
        self.made[_address(original)] = made
        return made

    def _link(self, made: PyValue, twin: PyValue) -> None:
        self.heap.link(made, [twin], by_number={id(made), id(twin)} <= self.numbers.done)

    def _array(self, array: Array) -> PyValue:
        hook = attributes.class_member(self.vm, array, "__deepcopy__")
        if array.tensor.kind is not np.ndarray and isinstance(hook, Defined):
            made = self.vm.decide(self.vm.call(hook, [array, self.memo]))
            self.numbers.give(array, made)
            return self._share_as(array, self._note(array, made))
        contents = ops.stop_gradient(self.vm.contents(array))
        made = self.heap.born(Array(contents, array.dense))
        self.numbers.give(array, made)
        return self._note(array, made)

    def _share_as(self, original: Array, made: Array) -> Array:
        """A framework copies a tensor's whole storage, once, so the copies of views share it."""
        original = views.storage(self.heap, original)
        for owner in self.heap.aliases(original.root):
            for twin in self.made.get(-owner, ()):
                self._link(made, twin)
        storage = -id(original.root)  # a key of the memo that no object's address takes
        self.made[storage] = (*self.made.get(storage, ()), made)
        made.writeable = original.writeable
        return made

    def _series(self, series: Series) -> Series:
        if not _is_copied_by_value(series.element):
            raise Unsupported(
                "a list of run-time length that holds such objects cannot be copied deeply",
                "Copy each item in a loop.",
            )
        self.heap.expect_current(series.cell)
        cell = self.heap.born(copy.copy(series.cell))
        series = self.numbers.of_series(series, cell)
        self._note(series.cell, cell)
        return dataclasses.replace(series, cell=cell, tail=self.copy(series.tail), order=object())

    def _by_protocol(self, value: PyValue) -> PyValue:
        for choice in self.choices:  # its code must run only where this option is the value
            self.vm.decide(choice)
        self.publish()
        made = self.vm.attempt(
            lambda: source_calls.call(self.vm, copy.deepcopy, [value, self.memo], {})
        )
        self.made = dict(self._memo_entries())
        self.made.pop(_address(value), None)
        return made if made is value else self._note(value, made)


def _address(value: PyValue) -> int:
    return id(real_of(value))


def _is_unchanging(value: PyValue) -> bool:
    if isinstance(value, types.ModuleType):
        raise TypeError("cannot pickle 'module' object")
    if isinstance(value, frozenset):
        return all(map(_is_unchanging, value))
    is_inert = native_calls.is_inert(value) and not isinstance(value, slice)
    return is_inert or isinstance(value, (*_UNCHANGING, TupleStandIn))


def _is_copied_by_value(form: Form) -> bool:
    """Whether a list's columns hold all that a deep copy would duplicate."""
    if isinstance(form, Fixed):
        return _is_unchanging(form.value)
    if isinstance(form, Instance) and not _is_plain(form.cls):
        return False
    return all(map(_is_copied_by_value, form.inside))


def _fill(
    vm: Interpreter, made: PyValue, original: PyValue, part: Callable[[PyValue], PyValue]
) -> PyValue:
    heap = vm.heap
    heap.listed.add(id(original))
    if isinstance(original, CONTAINERS):
        vm.order_matters.add(id(original))
        heap.change(made, CONTENTS, part(heap.read(original, CONTENTS)))
    for name in heap.names_in_order(original) if type(original) is not dict else ():
        heap.change(made, name, part(heap.read(original, name)))
    if type(moved := heap.peek((id(original), MOVED))) is not tuple:
        heap.put((id(made), MOVED), moved)
    return made


@intrinsic(copy.deepcopy)
def deep_copy(vm: Interpreter, x: PyValue, memo: PyValue = None) -> PyValue:
    given = vm.decide(memo)
    copier = _ObjectCopier(vm, vm.heap.new_dict() if given is None else given)
    made = copier.copy(x)
    if given is not None and not _is_unchanging(narrow(x)):
        copier.publish()
    return made


@intrinsic(copy.copy)
def shallow_copy(vm: Interpreter, x: PyValue) -> PyValue:
    value = vm.decide(x)
    if isinstance(value, frozenset | slice | Series | Bound) or _is_unchanging(value):
        return value
    if isinstance(value, Namespace):
        return vm.heap.new_dict(namespaces.entries(vm, value))
    if isinstance(value, Array):
        if value.tensor.kind is np.ndarray:
            return vm.heap.born(Array(ops.stop_gradient(vm.contents(value)), value.dense))
        return vm.special("__copy__", value)
    if not _is_plain(type(value)) or vm.heap.knows(value, "__dict__"):
        return source_calls.call(vm, copy.copy, [value], {})
    if isinstance(value, tuple):
        return value
    return _fill(vm, vm.heap.new(type(value)), value, lambda part: part)


# What the `copy` module asks of the built-in classes.


@replacement(member(object, "__reduce_ex__"))
def reduce_object(instance: PyValue, protocol: int) -> PyValue:
    cls: PyValue = type(instance)
    if cls.__reduce__ is not object.__reduce__:
        return instance.__reduce__()
    args: tuple[PyValue, ...] = ()
    keywords: dict[str, PyValue] = {}
    if hasattr(cls, "__getnewargs_ex__"):
        args, keywords = instance.__getnewargs_ex__()
    elif hasattr(cls, "__getnewargs__"):
        args = instance.__getnewargs__()
    _expect_python_class(instance)
    state = instance.__getstate__()
    items = iter(instance) if isinstance(instance, list) else None
    pairs = iter(instance.items()) if isinstance(instance, dict) else None
    return _new, (cls, args, keywords), state, items, pairs


def _expect_python_class(instance: PyValue) -> None:
    """An instance of another class has contents that `__getstate__` does not give."""


@intrinsic(_expect_python_class)
def _check_class(vm: Interpreter, instance: PyValue) -> None:
    if not _is_written_in_python(type(instance)):
        raise Unsupported(f"a {type_of(instance).__name__} cannot be copied here")


def _new(cls: PyValue, args: tuple[PyValue, ...], keywords: dict[str, PyValue]) -> PyValue:
    return cls.__new__(cls, *args, **keywords)


@replacement(member(object, "__getstate__"))
def state_of(instance: PyValue) -> PyValue:
    own = dict(instance.__dict__) if type(instance).__dictoffset__ else None
    names = [name for name in _slots(type(instance)) if hasattr(instance, name)]
    return (
        (own or None, {name: getattr(instance, name) for name in names}) if names else own or None
    )


def _slots(cls: type) -> tuple[str, ...]:
    declaring = [base for base in cls.__mro__ if "__slots__" in vars(base)]
    return tuple(name for name in slot_names(cls) if any(name in vars(c) for c in declaring))


intrinsic(_slots)(lambda vm, cls: _slots(cls))


@replacement(member(tuple, "__getnewargs__"))
def arguments_of_tuple(items: tuple[PyValue, ...]) -> PyValue:
    return (tuple(items),)


@replacement(member(collections.OrderedDict, "__reduce__"))
def reduce_ordered(mapping: PyValue) -> PyValue:
    return type(mapping), (), mapping.__getstate__(), None, iter(mapping.items())


@replacement(member(collections.defaultdict, "__reduce__"))
def reduce_default(mapping: PyValue) -> PyValue:
    args = () if mapping.default_factory is None else (mapping.default_factory,)
    return type(mapping), args, None, None, iter(mapping.items())


@replacement(member(types.SimpleNamespace, "__reduce__"))
def reduce_namespace(instance: PyValue) -> PyValue:
    return type(instance), (), vars(instance)
