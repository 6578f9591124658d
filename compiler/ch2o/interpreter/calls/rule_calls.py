"""Applies a library's rule: values in, tensors through the rule, and the heap kept in step."""

from __future__ import annotations

import collections
import re
from collections.abc import Callable
from typing import TYPE_CHECKING

from ch2o.errors import Unsupported
from ch2o.framework import framework_of
from ch2o.graph.builder import current
from ch2o.interpreter.calls import conversions
from ch2o.interpreter.joins.forms import Leaf
from ch2o.interpreter.objects import lists, namespaces, native_calls
from ch2o.interpreter.registry import Definition, Memory, Style, is_for_complex
from ch2o.interpreter.state import layouts, views
from ch2o.interpreter.state.heap import overlap
from ch2o.interpreter.state.signals import Instead
from ch2o.interpreter.state.values import (
    ATOMS,
    Array,
    Choice,
    Label,
    Range,
    Series,
    Text,
    from_tensor,
    narrow,
    retuple,
)
from ch2o.pyvalue import PyValue
from ch2o.tensor import PYTHON, SCALAR, Tensor, TensorList, ops
from ch2o.tensor.assembly import leaves
from ch2o.tensor.core import as_tensor
from ch2o.tensor.indexing import set_item

import numpy as np

if TYPE_CHECKING:
    from ch2o.interpreter.machine import Interpreter

_BAD_SIGNATURE = re.compile(r"unexpected keyword argument|positional arguments? but")
_REORDERING = ("Gather", "GatherND", "Transpose", "Einsum", "Compress")
_FRESH = (Memory.FRESH, Memory.FRESH_CONTIGUOUS, Memory.FRESH_ANY_LAYOUT, Memory.FRESH_READ_ONLY)
_READ_ONLY = (Memory.READ_ONLY_VIEW, Memory.FRESH_READ_ONLY)
_VIEWS = (Memory.VIEW, Memory.SURE_VIEW, Memory.READ_ONLY_VIEW, Memory.REPEATING_VIEW)
_ANY_LAYOUT = (Memory.FRESH_ANY_LAYOUT, Memory.MAYBE_SHARED_ANY_LAYOUT, Memory.REPEATING_VIEW)
_COMPLEX = (complex, np.complexfloating)
_UPDATES = (Memory.UPDATES, Memory.UPDATES_AND_RETURNS)


class Call:
    """One application of a rule."""

    def __init__(
        self,
        vm: Interpreter,
        definition: Definition,
        args: list[PyValue],
        keywords: dict[str, PyValue],
        converted: dict[int, PyValue] | None = None,
    ) -> None:
        self.vm, self.definition = vm, definition
        self.converted = converted or {}  # what `__index__` or `__array__` gave, by the object's id
        self.arrays: dict[int, Array] = {}  # by the id of the tensor that the rule gets
        self.shared: list[PyValue] = []  # what the lists among the arguments hold
        self.has_gaps = False  # whether one of those may not be contiguous
        self.args = [self.lower(arg) for arg in args]
        self.keywords = {name: self.lower(arg) for name, arg in keywords.items()}
        memory = definition.memory
        self.memory = memory if isinstance(memory, Memory) else self.run(memory)
        operands = [*self.args, *self.keywords.values()]
        self.tensor = next((each for each in operands if isinstance(each, Tensor)), None)
        self.subject = self.arrays.get(id(self.tensor))
        self.is_view: Tensor | None = None  # set where the run decides between a view and a copy
        self.contiguous = self.memory in (Memory.FRESH_CONTIGUOUS, Memory.VIEW_IF_CONTIGUOUS)
        if self.memory is Memory.VIEW_IF_CONTIGUOUS:
            self.memory = self._view_or_copy()

    def _view_or_copy(self) -> Memory:
        flag = None if self.subject is None else views.is_contiguous(self.vm.heap, self.subject)
        if flag is None:
            return Memory.MAYBE_SHARED
        if (truth := current().truth(flag.value)) is not None:
            return Memory.SURE_VIEW if truth else Memory.FRESH_CONTIGUOUS
        if self.subject is not None and not self.subject.writeable:
            return Memory.MAYBE_SHARED
        self.is_view = flag
        return Memory.SURE_VIEW

    def lower(self, value: PyValue) -> PyValue:
        vm, value = self.vm, narrow(value)
        if isinstance(value, ATOMS):
            return value
        if isinstance(value, Choice) and self._takes_either(value):
            value = value.options[-1][1]
        value = vm.decide(self.converted.get(id(value), value))
        if isinstance(value, Array):
            tensor = vm.contents(value)
            self.arrays[id(tensor)] = value
            return tensor
        if isinstance(value, tuple):
            return retuple(type(value), map(self.lower, value))
        if isinstance(value, slice):
            return slice(*map(self.lower, (value.start, value.stop, value.step)))
        if isinstance(value, Range):
            numbers = TensorList.unstack(ops.arange(value.start, value.stop, value.step))
            return TensorList(numbers.value, numbers.length, PYTHON)
        if isinstance(value, np.ndarray):
            raise Unsupported(
                f"a {type(value).__name__} of {value.dtype} cannot be in a graph",
                "Use a plain ndarray of bools, integers or floats.",
            )
        if isinstance(value, Text | Label):
            return native_calls.static_value(vm, value, "this text")
        if isinstance(value, dict):
            entries = namespaces.static_entries(vm, value)
            return {key: self.lower(item) for key, item in entries.items()}
        is_run = isinstance(value, list | collections.deque | Series)
        held = lists.run_of(vm, value) if is_run else None
        if isinstance(held, Series):
            self.shared.append(held.cell)
            tensors = lists.as_tensors(vm, held)
            self.has_gaps |= (
                isinstance(leaf := held.element, Leaf) and leaf.rank > 1 and not leaf.dense
            )
            return tensors
        if held is None:
            return conversions.offered(vm, value)
        return [self.lower(item) for item in held]

    def _takes_either(self, choice: Choice) -> bool:
        options = [option for _, option in choice.options]
        return (
            self.definition.ignores_kinds
            and self.definition.memory is Memory.FRESH
            and all(isinstance(o, Array) and not self.vm.heap.staleness(o.root) for o in options)
            and len({self.vm.contents(option).value for option in options}) == 1
        )

    def run(self, function: Callable[..., PyValue], instead: Tensor | None = None) -> PyValue:
        def operand(given: PyValue) -> PyValue:
            if instead is not None and isinstance(given, Tensor) and given is self.tensor:
                return instead.of_kind(given.kind)
            return given

        keywords = {name: operand(given) for name, given in self.keywords.items()}
        try:
            return function(*map(operand, self.args), **keywords)
        except TypeError as error:
            if not _BAD_SIGNATURE.search(str(error)):
                raise
            raise Unsupported(
                f"these arguments cannot be compiled: {error}", "Check them, or leave them out."
            ) from None

    def finish(self, result: PyValue, name: str) -> PyValue:
        """The value of the call, given what the rule or the native function gave."""
        if result is NotImplemented:
            return result
        if self.memory in _UPDATES:
            if self.subject is None:
                if name.isalpha() and isinstance(self.args[0], Tensor):
                    return None  # a NumPy scalar's method changes a temporary array
                raise TypeError("only an array can be changed in place")
            views.overwrite(self.vm.heap, self.subject, result)
            return self.subject if self.memory is Memory.UPDATES_AND_RETURNS else None
        if self.memory in _VIEWS and self.subject is not None:
            return self._view(result, name, lambda whole: self.run(self.definition.function, whole))
        return self.lift(result)

    def _view(self, result: PyValue, name: str, read: Callable[[Tensor], PyValue]) -> PyValue:
        subject = self.subject
        assert subject is not None and self.tensor is not None
        if type(result) in (tuple, list):

            def part(i: int) -> PyValue:
                return self._view(result[i], name, lambda whole: read(whole)[i])

            items = list(map(part, range(len(result))))
            return self.vm.heap.new_list(items) if isinstance(result, list) else tuple(items)
        if (
            result is self.tensor
            and self.memory is not Memory.READ_ONLY_VIEW
            and self.is_view is None
        ):
            return subject
        if not isinstance(result, Tensor) or result.kind in (PYTHON, SCALAR):
            return self.lift(result)
        if self.memory is Memory.VIEW and not subject.dense:
            if result.dims != self.tensor.dims and layouts.may_be_reshaped(self.tensor, result):
                return self.lift(result)  # NumPy copies if the strides leave it no other way
        write = None
        if name == "__getitem__":
            write = lambda whole, part: set_item(whole, self.args[1], part)  # noqa: E731
        heap = self.vm.heap
        made = views.view(heap, subject, _tracked(result), lambda t: _tracked(read(t)), write)
        made.dense |= self.contiguous
        if (flag := self.is_view) is not None:
            made.is_view = lambda: flag
        if self.memory is Memory.READ_ONLY_VIEW:
            made.writeable = False
        elif self.memory is Memory.REPEATING_VIEW and not layouts.keeps_order(self.tensor, result):
            made.writeable = made.writeable and None
        return made

    def lift(self, result: PyValue) -> PyValue:
        heap = self.vm.heap
        if isinstance(result, tuple):
            return retuple(type(result), map(self.lift, result))
        if type(result) is list:
            return heap.new_list(map(self.lift, result))
        if type(result) is dict:
            return heap.new_dict({key: self.lift(item) for key, item in result.items()})
        if isinstance(result, TensorList):
            run = lists.of_tensors(self.vm, result)
            self._share(run.cell)
            if self.memory not in _FRESH and not result.value.made_by("SplitToSequence"):
                heap.link(run.cell, [overlap(Array)])
            return heap.new(list, run) if result.container is list else run
        if isinstance(result, conversions.Convertible):
            return result.value
        if type(result) is np.ndarray and result.dtype.kind in "biufc":
            result = as_tensor(result)
        if not isinstance(result, Tensor) or result.kind in (PYTHON, SCALAR):
            return from_tensor(result)
        array = heap.born(Array(_tracked(result), self._is_dense(result), None, self._writeable()))
        self._share(array)
        return array

    def _is_dense(self, result: Tensor) -> bool:
        if self.contiguous or (layouts.is_vector(result) and self.memory in _FRESH):
            return True
        if self.memory in _ANY_LAYOUT or self.has_gaps:
            return False
        is_reordered = any(map(result.value.made_by, _REORDERING))
        is_fresh = self.memory is Memory.FRESH
        return not is_reordered and all(
            each.dense or (is_fresh and (each.sliced or layouts.is_vector(each.tensor)))
            for each in self.arrays.values()
        )

    def _writeable(self) -> bool | None:
        if self.memory in _READ_ONLY:
            return False
        if self.memory is Memory.REPEATING_VIEW:
            return None
        shared = () if self.memory in _FRESH else self.arrays.values()
        return True if all(array.writeable for array in shared) else None

    def _share(self, result: PyValue) -> None:
        if self.memory not in _FRESH:
            heap = self.vm.heap
            roots = [views.storage(heap, array).root for array in self.arrays.values()]
            for origin in roots + self.shared:
                heap.link(result, list(heap.aliases(origin).values()))


def _tracked(tensor: Tensor) -> Tensor:
    """Stop the gradient of a framework's tensor where the framework would not record it."""
    framework = framework_of(tensor.kind)
    return (
        tensor if framework is None or framework.records_gradients() else ops.stop_gradient(tensor)
    )


def _is_complex(value: PyValue) -> bool:
    """Whether it is a complex tensor, number or dtype."""
    if isinstance(value, Tensor | TensorList | np.generic):
        value = value.dtype
    if isinstance(value, np.dtype):
        return value.kind == "c"
    return issubclass(value if isinstance(value, type) else type(value), _COMPLEX)


def _expect_real(definition: Definition, values: PyValue) -> None:
    if any(map(_is_complex, leaves(values))) and not is_for_complex(definition):
        raise Unsupported(
            "this operation cannot be compiled for complex numbers",
            "Apply it to `.real` and `.imag`, or to `abs`.",
        )


def apply(
    vm: Interpreter,
    definition: Definition,
    name: str,
    args: list[PyValue],
    keywords: dict[str, PyValue],
    converted: dict[int, PyValue] | None = None,
) -> PyValue:
    try:
        call = Call(vm, definition, args, keywords, converted)
        _expect_real(definition, [call.args, list(call.keywords.values())])
        result = call.run(definition.function)
        _expect_real(definition, result)
        result = call.finish(result, name)
        if definition.observer is not None and current().differentiable:
            definition.observer(call, [*args, *keywords.values()], result)
        return result
    except Instead as instead:
        return vm.call(instead.replacement, args, keywords)
    except conversions.Wanted as wanted:
        more = {**(converted or {}), id(wanted.value): wanted.evaluate(vm)}
    # If the rule has to decide what was converted, it is not converted again.
    return vm.attempt(lambda: apply(vm, definition, name, args, keywords, more))


def call_natively(
    vm: Interpreter,
    function: PyValue,
    definition: Definition | None,
    name: str,
    args: PyValue,
    keywords: PyValue,
) -> PyValue:
    """Make a pure call, or raise NotStatic. The rule, if there is one, says what it shares."""
    bridge = native_calls.Bridge(vm)
    reals = [bridge.real(arg) for arg in args]
    named = {key: bridge.real(arg) for key, arg in keywords.items()}
    given = [pair for pair in bridge.sources.values() if isinstance(pair[1], Array)]
    if (
        given
        and definition
        and definition.style is Style.RULE
        and definition.memory is not Memory.FRESH
    ):
        call = Call(vm, definition, args, keywords)
        if call.memory in _UPDATES:
            copy = given[0][0].copy()
            reals = [copy if real is given[0][0] else real for real in reals]
            named = {key: copy if real is given[0][0] else real for key, real in named.items()}
            outcome = native_calls.run(function, *reals, **named)
            return call.finish(outcome if outcome is NotImplemented else as_tensor(copy), name)
        if call.memory in _READ_ONLY:
            raise native_calls.NotStatic(args[0])
        if call.memory in _VIEWS and call.subject is not None:
            result = native_calls.run(function, *reals, **named)
            source = next(real for real, value in given if value is call.subject)
            if result is source:
                return call.subject
            if _is_view(result, source) and call.subject.dense:
                return call.finish(_as_tensors(result), name)
    for real, _ in given:
        real.flags.writeable = False
    result = native_calls.run(function, *reals, **named)
    value = bridge.value(result)
    parts = zip(result, lists.run_of(vm, value)) if type(result) in (tuple, list) else ()
    for part, array in [(result, value), *parts]:
        for real, origin in given if isinstance(array, Array) else ():
            if origin is not array and np.may_share_memory(part, real):
                vm.heap.link(array, list(vm.heap.aliases(origin.root).values()))
    return value


def _is_view(result: PyValue, source: np.ndarray) -> bool:
    parts = result if type(result) in (tuple, list) else [result]
    # An empty view shares no memory, but it has a base.
    return all(
        isinstance(part, np.ndarray)
        and (np.may_share_memory(part, source) if part.size else part.base is not None)
        for part in parts
    )


def _as_tensors(result: PyValue) -> PyValue:
    return (
        type(result)(map(as_tensor, result)) if type(result) in (tuple, list) else as_tensor(result)
    )
