"""Ranges and slices."""

from __future__ import annotations

import operator
from typing import TYPE_CHECKING

from ch2o.graph import sizes
from ch2o.interpreter.objects import iteration, lists, native_calls
from ch2o.interpreter.objects.iteration import Indexed
from ch2o.interpreter.registry import intrinsic, member, replacement
from ch2o.interpreter.state.values import Range, from_tensor
from ch2o.pyvalue import PyValue
from ch2o.tensor import Int, Tensor, ops
from ch2o.tensor.core import as_tensor, symbolic

if TYPE_CHECKING:
    from ch2o.interpreter.machine import Interpreter


@intrinsic(range)
def make_range(vm: Interpreter, *args: PyValue) -> PyValue:
    bounds: list[PyValue] = [lists.as_index(vm, arg) for arg in args]
    if not any(isinstance(bound, Tensor) for bound in bounds) or len(bounds) > 3:
        return native_calls.run(range, *bounds)
    start, stop, step = [*([0] if len(bounds) == 1 else []), *bounds, 1][:3]
    vm.fail_if(from_tensor(step == 0), ValueError("range() arg 3 must not be zero"))
    return Range(start, stop, step)


@intrinsic(member(range, "__len__"))
def length(vm: Interpreter, numbers: PyValue) -> Int:
    if isinstance(numbers := vm.decide(numbers), range):
        return len(numbers)
    span, step = as_tensor(numbers.stop - numbers.start), numbers.step
    if isinstance(step, Tensor) and not sizes.at_most(1, symbolic(step)):
        span, step = ops.where(step < 0, -span, span), abs(step)
    elif isinstance(step, int) and step < 0:
        span, step = -span, -step
    span = span if ops.is_size(symbolic(span)) else ops.maximum(span, 0)
    count: Int = from_tensor((span + (step - 1)) // step)
    return count if ops.is_size(symbolic(count)) else from_tensor(ops.maximum(count, 0))


def _over_range(vm: Interpreter, numbers: PyValue) -> Indexed:
    numbers = vm.decide(numbers)
    count = length(vm, numbers)
    return Indexed(lambda: count, lambda i: from_tensor(numbers.start + i * numbers.step))


@intrinsic(member(range, "__iter__"))
def iterate(vm: Interpreter, numbers: PyValue) -> PyValue:
    return iteration.cursor(vm, _over_range, numbers)


@replacement(member(range, "__reversed__"))
def backwards(numbers: range) -> PyValue:
    last = numbers.start + (len(numbers) - 1) * numbers.step
    return iter(range(last, numbers.start - numbers.step, -numbers.step))


@replacement(member(range, "__getitem__"))
def get_item(numbers: range, index: PyValue) -> PyValue:
    count, first, stride = len(numbers), numbers.start, numbers.step
    if isinstance(index, slice):
        start, stop, step = index.indices(count)
        return range(first + start * stride, first + stop * stride, step * stride)
    if not -count <= index < count:
        raise IndexError("range object index out of range")
    return first + operator.index(index) % count * stride


@replacement(member(range, "__contains__"))
def contains(numbers: range, value: PyValue) -> bool:
    if value is None or isinstance(value, (str, tuple, list)):
        return False
    offset = value - numbers.start
    return bool(offset % numbers.step == 0 and 0 <= offset // numbers.step < len(numbers))


@intrinsic(slice)
def make_slice(vm: Interpreter, *args: PyValue) -> slice:
    return slice(*args)


@replacement(member(slice, "indices"))
def indices(index: slice, count: int) -> tuple[int, int, int]:
    step = 1 if index.step is None else operator.index(index.step)
    if step == 0:
        raise ValueError("slice step cannot be zero")
    low, high = (0, count) if step > 0 else (-1, count - 1)
    start = (low if step > 0 else high) if index.start is None else _clamp(index.start, count, low)
    stop = (high if step > 0 else low) if index.stop is None else _clamp(index.stop, count, low)
    return start, stop, step


def _clamp(bound: PyValue, count: int, low: int) -> int:
    bound = operator.index(bound)
    return max(bound + count, low) if bound < 0 else min(bound, count + low)
