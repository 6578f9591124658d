"""Python's operator protocols: dispatch, truth and identity."""

from __future__ import annotations

import functools
import operator
import types
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from ch2o.errors import Unsupported
from ch2o.graph.ir import BOOL, Type, Value
from ch2o.interpreter.objects import attributes, labels, native_calls, sameness
from ch2o.interpreter.state import budget
from ch2o.interpreter.state.values import (
    ATOMS,
    NUMBERS,
    UNKNOWN,
    UNSET,
    Array,
    Choice,
    Defined,
    Flag,
    Label,
    Marker,
    Record,
    Series,
    from_tensor,
    holder_of,
    identical,
    narrow,
    type_of,
)
from ch2o.pyvalue import PyValue
from ch2o.tensor import PYTHON, Tensor, ops

import numpy as np

if TYPE_CHECKING:
    from ch2o.interpreter.machine import Interpreter

_MIRRORS = {"eq": "eq", "ne": "ne", "lt": "gt", "gt": "lt", "le": "ge", "ge": "le"}
NAMES = (*"add sub mul matmul truediv floordiv mod pow lshift rshift and or xor".split(), *_MIRRORS)
_ITSELF = Marker("itself")
_UNCERTAIN = "whether these are the same object is known only at run time"
_LACKS = {
    "__getitem__": "is not subscriptable",
    "__setitem__": "does not support item assignment",
    "__len__": "has no len()",
}


def special(vm: Interpreter, name: str, instance: PyValue, args: Sequence[PyValue]) -> PyValue:
    if name == "__getitem__" and _is_of_strings(instance):
        index = vm.decide(args[0])
        index = vm.contents(index) if isinstance(index, Array) else index
        if isinstance(index, Tensor) and index.dtype.kind in "iu" and not index.ndim:
            instance = tuple(instance)
    method = attributes.class_member(vm, instance, name)
    if method is UNSET and isinstance(instance, type) and name == "__getitem__":
        return _class_item(vm, instance, *args)
    if method is UNSET or method is None:
        lack = _LACKS.get(name, f"has no {name}")
        raise TypeError(f"{type_of(instance).__name__!r} object {lack}")
    return vm.call(attributes.bind(vm, method, instance, type_of(instance)), args)


def _is_of_strings(value: PyValue) -> bool:
    """Whether it is an alphabet or a NumPy vector of labels, which no graph could hold."""
    is_vector = type(value) is np.ndarray and value.ndim == 1
    return type(value) is str or (is_vector and all(isinstance(each, str) for each in value))


def _class_item(vm: Interpreter, cls: type, key: PyValue) -> PyValue:
    method = attributes.lookup(vm, cls, "__class_getitem__")
    if method is UNSET and cls is not type:
        raise TypeError(f"type {cls.__name__!r} is not subscriptable")
    function = getattr(method, "__func__", None)
    if isinstance(function, attributes.CODE) and function.__module__ != "typing":
        return vm.call(function, [cls, key])
    return cls  # a generic class


def _is_plain(value: PyValue) -> bool:
    """Whether it is static data on which operators run no code of the user's."""
    if type(value) in NUMBERS:
        return True
    is_builtin = type(value).__module__.partition(".")[0] in ("builtins", "numpy")
    return isinstance(value, ATOMS) and is_builtin


def binary(vm: Interpreter, name: str, a: PyValue, b: PyValue, in_place: bool = False) -> PyValue:
    if _is_plain(a) and _is_plain(b):
        return _natively(name, a, b)

    def operate() -> PyValue:
        left = vm.decide(a)
        result = _dispatch(vm, name, left, vm.decide(b), in_place)
        return _ITSELF if in_place and result is left else result

    result = vm.attempt(operate)  # a choice that is changed in place stays that choice
    if isinstance(result, Choice) and any(option is _ITSELF for _, option in result.options):
        return vm.attempt(lambda: a if (chosen := vm.decide(result)) is _ITSELF else chosen)
    return a if result is _ITSELF else result


def _natively(name: str, a: PyValue, b: PyValue) -> PyValue:
    budget.check_operands(name, a, b)
    return native_calls.run(divmod if name == "divmod" else getattr(operator, f"__{name}__"), a, b)


def _dispatch(vm: Interpreter, name: str, a: PyValue, b: PyValue, in_place: bool) -> PyValue:
    left, right = type_of(a), type_of(b)
    if name in _MIRRORS and {type(a), type(b)} in ({Label}, {Label, str}):
        return labels.compare(name, a, b)
    forward, mirrored = f"__{name}__", f"__{_MIRRORS.get(name, 'r' + name)}__"
    tries = [(a, forward, b)]
    if left is not right or name in _MIRRORS:
        is_first = left is not right and issubclass(right, left)
        is_first = is_first and (name in _MIRRORS or not _inherits(vm, right, left, mirrored))
        tries.insert(0 if is_first else 1, (b, mirrored, a))
    if in_place and not isinstance(a, Tensor) and not _is_plain(a):
        tries.insert(0, (a, f"__i{name}__", b))
    if isinstance(a, ATOMS) and isinstance(b, ATOMS):
        if not any(_is_users(attributes.class_member(vm, *each[:2])) for each in tries):
            return _natively(name, a, b)
    return _try_in_turn(vm, name, a, b, tries)


def _is_users(method: PyValue) -> bool:
    return isinstance(method, types.FunctionType) and method.__module__ != "enum"


def _inherits(vm: Interpreter, subclass: type, cls: type, name: str) -> bool:
    found = attributes.lookup(vm, subclass, name)
    return found is attributes.lookup(vm, cls, name)


def _try_in_turn(
    vm: Interpreter, name: str, a: PyValue, b: PyValue, tries: list[tuple[PyValue, str, PyValue]]
) -> PyValue:
    """The first result that is not NotImplemented, of methods with their two operands."""
    for position, (first, method, second) in enumerate(tries):
        found = attributes.class_member(vm, first, method)
        if found is UNSET or _declines(found, first, second):
            continue
        result = vm.call(attributes.bind(vm, found, first, type_of(first)), [second])
        if isinstance(result, Choice) and any(o is NotImplemented for _, o in result.options):
            rest = functools.partial(_try_in_turn, vm, name, a, b, tries[position + 1 :])
            declined = vm.any_option(result, lambda option: option is NotImplemented)
            return vm.branch(declined, rest, functools.partial(narrow, result))
        if result is not NotImplemented:
            return result
    if name in ("eq", "ne"):
        same = is_same(vm, a, b)
        return same if name == "eq" else negation(vm, same)
    classes = f"{type_of(a).__name__!r} and {type_of(b).__name__!r}"
    raise TypeError(f"unsupported operands for {name}: {classes}")


def _declines(method: PyValue, own: PyValue, other: PyValue) -> bool:
    """Whether a built-in method with no definition gives NotImplemented for such an operand."""
    if not isinstance(method, types.WrapperDescriptorType):
        return False
    cls = method.__objclass__
    if cls is object and method.__name__ == "__ne__":  # it negates `__eq__`
        equal: object = type_of(own).__eq__
        return equal is object.__eq__
    if cls is object or cls is type(None):
        return True
    related = issubclass(type_of(other), cls) or isinstance(own, np.dtype | complex)
    return isinstance(own, ATOMS) and not related and not isinstance(own, np.generic)


def _narrowed(flag: Flag) -> Flag:
    known: Flag = narrow(from_tensor(flag))
    return known


def negation(vm: Interpreter, value: PyValue) -> Flag:
    flag = truth(vm, value)
    return _narrowed(~flag) if isinstance(flag, Tensor) else not flag


def truth(vm: Interpreter, value: PyValue) -> Flag:
    value = narrow(value)
    if _is_plain(value):
        return bool(value)
    result = vm.attempt(lambda: _truth(vm, vm.decide(value)))
    if isinstance(result, bool | Tensor):
        return _narrowed(result)
    return Tensor(Value(Type(BOOL, ())), PYTHON)  # refused: look for more on both sides


def _truth(vm: Interpreter, value: PyValue) -> PyValue:
    if isinstance(value, ATOMS) and not _is_users(attributes.class_member(vm, value, "__bool__")):
        return bool(value)
    if isinstance(value, Array) and value.tensor.kind is np.ndarray:
        value = vm.contents(value)
        if any(isinstance(dim, int) and dim > 1 for dim in value.dims):
            raise ValueError("the truth value of an array with several elements is ambiguous")
        value = ops.reshape(value, ())
    if isinstance(value, Tensor):
        return from_tensor((value if value.dtype == BOOL else value != 0).of_kind(PYTHON))
    if (method := attributes.class_member(vm, value, "__bool__")) is not UNSET:
        answer = special(vm, "__bool__", value, ())
        if answer is not UNKNOWN and not isinstance(method, Defined):
            wrong = vm.any_option(answer, lambda option: type_of(option) is not bool)
            vm.fail_if(wrong, TypeError("__bool__ should return bool"))
        return truth(vm, answer)
    has_length = attributes.class_member(vm, value, "__len__") is not UNSET
    return truth(vm, vm.call(len, [value])) if has_length else True


def is_same(vm: Interpreter, a: PyValue, b: PyValue) -> PyValue:
    """Python's `is`."""
    if a is b and not isinstance(a, Choice | Tensor):
        return True
    return vm.attempt(lambda: vm.any_option(a, lambda x: vm.any_option(b, lambda y: _is(vm, x, y))))


def _is(vm: Interpreter, a: PyValue, b: PyValue) -> Flag:
    a, b = (x.native if isinstance(x, Defined) else x for x in (a, b))
    if identical(a, b):
        return True
    cls = type_of(a)
    if cls is not type_of(b):
        return False
    if cls is bool:
        return _narrowed(a == b)
    if holder_of(a) is not a or holder_of(b) is not b:
        return truth(vm, is_same(vm, holder_of(a), holder_of(b)))
    if uncertain := sameness.may_be_one(vm.heap, a, b):
        if (same := sameness.are_one(vm.heap, a, b)) is not None:
            return same
        vm.heap.doubts.setdefault(_UNCERTAIN, set()).add(type(a))
    stand_ins = Tensor | Series | Record
    uncertain = uncertain or isinstance(a, stand_ins) or isinstance(b, stand_ins)
    uncertain = uncertain or (issubclass(cls, tuple) and len(a) == len(b))
    if uncertain:
        advice = "Use `==`." if cls in NUMBERS else "Compare values, or keep a flag."
        raise Unsupported(_UNCERTAIN, advice)
    return False


def contains(vm: Interpreter, container: PyValue, item: PyValue) -> Flag:
    def search() -> PyValue:
        held = vm.decide(container)
        if attributes.class_member(vm, held, "__contains__") is UNSET:
            return vm.call(_search, [held, item])
        return special(vm, "__contains__", held, [item])

    return truth(vm, vm.attempt(search))


def _search(items: Iterable[PyValue], wanted: PyValue) -> bool:
    for item in items:
        if wanted in (item,):
            return True
    return False
