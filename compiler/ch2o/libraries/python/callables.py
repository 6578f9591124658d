"""`functools` and `operator`."""

from __future__ import annotations

import dataclasses
import functools
import operator
from collections.abc import Iterable
from typing import TYPE_CHECKING

from ch2o.interpreter.objects import operators
from ch2o.interpreter.registry import intrinsic, member, replacement
from ch2o.interpreter.state.values import Attributes, Record
from ch2o.pyvalue import PyValue

if TYPE_CHECKING:
    from ch2o.interpreter.machine import Interpreter


@dataclasses.dataclass(frozen=True, eq=False)
class _Partial(Record):
    python_type = functools.partial
    func: PyValue
    args: tuple[PyValue, ...]
    keywords: dict[str, PyValue]
    own: Attributes


@intrinsic(functools.partial)
def partial(vm: Interpreter, function: PyValue, /, *args: PyValue, **keywords: PyValue) -> _Partial:
    return _Partial(function, args, vm.heap.new_dict(keywords), vm.heap.new(Attributes))


@replacement(member(functools.partial, "__call__"))
def call_partial(bound: PyValue, /, *args: PyValue, **keywords: PyValue) -> PyValue:
    return bound.func(*bound.args, *args, **{**bound.keywords, **keywords})


@replacement(member(functools.partial, "__reduce__"))
def reduce_partial(bound: PyValue) -> PyValue:
    return _remake_partial, (bound.func, bound.args, bound.keywords), vars(bound) or None


def _remake_partial(function: PyValue, args: PyValue, keywords: dict[str, PyValue]) -> PyValue:
    return functools.partial(function, *args, **keywords)


@replacement(functools.update_wrapper)
def update_wrapper(
    wrapper: PyValue,
    wrapped: PyValue,
    assigned: Iterable[str] = functools.WRAPPER_ASSIGNMENTS,
    updated: Iterable[str] = functools.WRAPPER_UPDATES,
) -> PyValue:
    """As the real one, but for annotations, which are never evaluated."""
    for name in assigned:
        if name not in ("__annotations__", "__type_params__") and hasattr(wrapped, name):
            setattr(wrapper, name, getattr(wrapped, name))
    for name in updated:
        getattr(wrapper, name).update(getattr(wrapped, name, {}))
    wrapper.__wrapped__ = wrapped
    return wrapper


def _binary(name: str, in_place: bool, vm: Interpreter, a: PyValue, b: PyValue) -> PyValue:
    return vm.binary(name, a, b, in_place)


def _special(name: str, vm: Interpreter, *operands: PyValue) -> PyValue:
    return vm.special(name, *operands)


for _name in operators.NAMES:
    intrinsic(getattr(operator, f"__{_name}__"))(functools.partial(_binary, _name, False))
    if _in_place := getattr(operator, f"i{_name}", None):
        intrinsic(_in_place)(functools.partial(_binary, _name, True))
for _name in ("neg", "pos", "abs", "invert", "getitem", "setitem", "delitem"):
    intrinsic(getattr(operator, _name))(functools.partial(_special, f"__{_name}__"))
intrinsic(operator.not_)(operators.negation)
intrinsic(operator.truth)(operators.truth)
intrinsic(operator.is_)(operators.is_same)
intrinsic(operator.is_not)(lambda vm, a, b: operators.negation(vm, operators.is_same(vm, a, b)))
intrinsic(operator.contains)(operators.contains)


@replacement(operator.itemgetter)
def item_getter(*keys: PyValue) -> PyValue:
    return lambda value: value[keys[0]] if len(keys) == 1 else tuple([value[key] for key in keys])


@replacement(operator.attrgetter)
def attribute_getter(*paths: str) -> PyValue:
    def get(value: PyValue) -> PyValue:
        found = tuple([functools.reduce(getattr, path.split("."), value) for path in paths])
        return found[0] if len(found) == 1 else found

    return get


@replacement(operator.methodcaller)
def method_caller(name: str, /, *args: PyValue, **keywords: PyValue) -> PyValue:
    return lambda value: getattr(value, name)(*args, **keywords)


@intrinsic(
    *(
        member(c, "__call__")
        for c in (operator.itemgetter, operator.attrgetter, operator.methodcaller)
    )
)
def call_getter(vm: Interpreter, getter: PyValue, value: PyValue) -> PyValue:
    maker, args = getter.__reduce__()
    return vm.call(vm.call(maker, vm.heap.wrap(args)), [value])
