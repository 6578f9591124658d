"""Finds whose fault it is when a library's definition raises, by asking the real function.

A rule need not check every argument that its target rejects. `np.sum(x, axis="rows")` breaks the
rule by accident, just as a bug in the rule would. So the real `np.sum` is called on a few samples
with the types of the arguments:

    the definition raised    the real function        verdict
    by accident              rejects every sample     the model raises the real function's error
    by accident              does not                 a fault of ours
    on purpose               takes a sample           a refusal, as Python may not raise
    on purpose               does not                 the model raises the definition's error
"""

from __future__ import annotations

import inspect
import math
from typing import TYPE_CHECKING, NamedTuple

from ch2o.errors import Unsupported
from ch2o.framework import framework_of
from ch2o.graph.builder import current
from ch2o.interpreter import registry
from ch2o.interpreter.calls import dispatch
from ch2o.interpreter.joins.forms import Leaf
from ch2o.interpreter.objects import native_calls
from ch2o.interpreter.state import budget
from ch2o.interpreter.state.heap import CONTENTS
from ch2o.interpreter.state.signals import Fault, Raised, Signal, signal_of
from ch2o.interpreter.state.values import (
    Array,
    Bound,
    Defined,
    Entries,
    Items,
    Range,
    Series,
    narrow,
    type_of,
)
from ch2o.process import quiet
from ch2o.pyvalue import PyValue
from ch2o.tensor import PYTHON, SCALAR, Tensor

import numpy as np

if TYPE_CHECKING:
    from ch2o.interpreter.machine import Interpreter

_SIZES = (1, 2, 12)  # of the unknown axes, in each sample
_MOST_ELEMENTS = 2**25
_OF_TYPES = (TypeError, AttributeError)  # errors that no size or contents would avoid


class Callee(NamedTuple):
    """A call of something that a library defines."""

    native: PyValue
    definition: registry.Definition
    args: list[PyValue]  # with the instance first, for a method

    @property
    def name(self) -> str:
        return str(getattr(self.native, "__name__", "this function"))


def target_of(function: PyValue, args: list[PyValue]) -> Callee | None:
    function = narrow(function)
    if isinstance(function, Bound):
        return target_of(function.function, [function.instance, *args])
    if isinstance(function, Defined):
        return Callee(function.native, function.definition, args)
    definition = registry.definition_of(function)
    return None if definition is None else Callee(function, definition, args)


def call(
    vm: Interpreter, function: PyValue, args: list[PyValue], keywords: dict[str, PyValue]
) -> PyValue:
    """Make a call, and check who is to blame if it raises."""
    verdict: Raised | Fault
    budget.take_step()
    try:
        return dispatch.call(vm, function, args, keywords)
    except Fault as fault:
        verdict = fault
    except (Signal, Unsupported):
        raise
    except Exception as error:
        verdict = signal_of(error, current().location)
    target = target_of(function, args)
    if target is None or not callable(target.native) or vm.refusals:
        raise verdict
    if isinstance(verdict, Raised):
        raise _check_claim(vm, target, keywords, verdict)
    if isinstance(verdict.error, MemoryError | RecursionError):
        raise verdict
    raise _explain_accident(vm, target, keywords, verdict)


def _check_claim(
    vm: Interpreter, target: Callee, keywords: dict[str, PyValue], raised: Raised
) -> Exception:
    # Under a run-time condition, more is known of sizes and contents than the samples show. And a
    # None there is mostly what a loop of no trips leaves, and no reason to refuse the model.
    is_of_types = isinstance(raised.error, _OF_TYPES) and "NoneType" not in raised.message
    if _is_intrinsic(target) or not (is_of_types or len(current().scopes) == 1):
        return raised
    outcomes = _outcomes(vm, target, keywords)
    if None in outcomes:
        return _unsupported(target, raised.error)
    raised.caught_as = _common(outcomes) or raised.error
    return raised


def _explain_accident(
    vm: Interpreter, target: Callee, keywords: dict[str, PyValue], fault: Fault
) -> Exception:
    if error := _common(_outcomes(vm, target, keywords)):
        return Raised(error, current().location, "python")
    if _is_intrinsic(target):
        try:
            inspect.signature(target.definition.function).bind(vm, *target.args, **keywords)
        except TypeError as mismatch:  # an option that the definition lacks
            return _unsupported(target, mismatch)
    return fault


def _is_intrinsic(target: Callee) -> bool:
    return target.definition.style is registry.Style.INTRINSIC


def _unsupported(target: Callee, error: BaseException) -> Unsupported:
    return Unsupported(
        f"`{target.name}` cannot be compiled with these arguments: {error}",
        "Write it with other arguments or functions.",
    )


def _common(outcomes: list[Exception | None]) -> Exception | None:
    """The error of all the samples, unless it seems to be about their sizes or contents."""
    kinds = {(type(each), "" if isinstance(each, _OF_TYPES) else str(each)) for each in outcomes}
    return outcomes[-1] if len(kinds) == 1 else None


def _outcomes(
    vm: Interpreter, target: Callee, keywords: dict[str, PyValue]
) -> list[Exception | None]:
    """What the real function raises on each sample. Empty if the arguments have no samples."""
    outcomes: list[Exception | None] = []
    for size in _SIZES:
        try:
            args = [_sample(vm, arg, size) for arg in target.args]
            named = {name: _sample(vm, arg, size) for name, arg in keywords.items()}
        except (native_calls.NotStatic, RecursionError):
            break
        try:
            with quiet(), np.errstate(all="ignore"):
                target.native(*args, **named)
        except Exception as error:
            outcomes.append(error)
        else:
            return [None]
    return outcomes


def _sample(vm: Interpreter, value: PyValue, size: int) -> PyValue:
    """A new real object of the value's type, in which all that is unknown is made up."""
    value = vm.decide(value)
    if isinstance(value, Array | Tensor):
        tensor = vm.contents(value) if isinstance(value, Array) else value
        known = tensor.const
        shape = [dim if isinstance(dim, int) else size for dim in tensor.dims]
        if math.prod(shape) > _MOST_ELEMENTS:
            raise native_calls.NotStatic(value)
        contents = _made_up(shape, size).astype(tensor.dtype) if known is None else known.copy()
        return _of_kind(contents, tensor.kind)
    if isinstance(value, Series) and isinstance(leaf := value.element, Leaf):
        items = [_made_up([size] * leaf.rank, size).astype(leaf.dtype) for _ in range(size)]
        return tuple(_of_kind(item, leaf.kind) for item in items)
    if type(value) in (tuple, Items):
        return tuple(_sample(vm, item, size) for item in value)
    if isinstance(value, slice | Range):
        parts = value.start, value.stop, value.step
        return type_of(value)(*(_sample(vm, part, size) for part in parts))
    if isinstance(value, Entries):
        return {key: _sample(vm, item, size) for key, item in value.items()}
    if type(value) in (list, dict, set):
        return type(value)(_sample(vm, vm.heap.read(value, CONTENTS), size))
    if type_of(value) is type(value) and native_calls.is_inert(value):
        return value
    raise native_calls.NotStatic(value)


def _made_up(shape: list[int], size: int) -> np.ndarray:
    """Zeros, then ones, then identity matrices, so that most functions take one of the three."""
    if size == _SIZES[-1] and len(shape) > 1:
        return np.broadcast_to(np.eye(shape[-2], shape[-1]), shape)
    return np.full(shape, size - 1)


def _of_kind(array: np.ndarray, kind: type) -> PyValue:
    if framework := framework_of(kind):
        return framework.from_array(array)
    return array.item() if kind is PYTHON else array[()] if kind is SCALAR else array
