"""The `grad` of a parameter, which exists only while an optimizer's update is compiled."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping
from typing import TYPE_CHECKING

from ch2o.errors import Location, Unsupported
from ch2o.graph.builder import current
from ch2o.graph.ir import Value
from ch2o.interpreter.state.heap import Key
from ch2o.interpreter.state.values import UNSET, Array
from ch2o.pyvalue import PyValue

import numpy as np

if TYPE_CHECKING:
    from ch2o.interpreter.machine import Interpreter

GRADIENT = Key("grad", UNSET)
_VIEWS = frozenset({"Identity", "Reshape", "Squeeze", "Transpose", "Unsqueeze"})


def has_gradient(vm: Interpreter, variable: PyValue) -> bool:
    return vm.heap.peek((id(variable), GRADIENT)) is not UNSET


def set_gradient(vm: Interpreter, parameter: Array, gradient: PyValue) -> None:
    gradient = vm.decide(gradient)
    if gradient is not None and not (
        isinstance(gradient, Array)
        and gradient.tensor.kind is np.ndarray
        and vm.contents(gradient).value.type == parameter.tensor.value.type
    ):
        raise Unsupported("a gradient must be an ndarray of its parameter's dtype and shape")
    vm.heap.write(parameter, GRADIENT, gradient)


def separate_gradients(
    needed: Collection[Value],
    changed: Mapping[Value, bool],
    backward: Callable[[list[Value]], dict[Value, Value]],
) -> dict[Value, Value]:
    """Chainer gives both terms of `a + b` one gradient array, which hooks then change twice."""
    sums = [(terms, at) for terms, at in _sums(changed) if any(changed[x] for x in terms)]
    gradients = backward([x for x in changed if x in needed or any(x in t for t, _ in sums)])
    for terms, location in sums:
        arrays = [_unviewed(gradients[x]) for x in terms]
        if any(changed[x] and arrays.count(array) > 1 for x, array in zip(terms, arrays)):
            raise Unsupported(
                "Chainer gives the parameters in this sum one gradient array, "
                "so the optimizer would change it once for each",
                "Multiply one of them by 1.0 before the sum, or remove the hooks.",
                location,
            )
    return gradients


def _sums(weights: Collection[Value]) -> Iterator[tuple[set[Value], Location | None]]:
    """The parameters that are the terms of each sum that has several."""
    terms = {x: {x} for x in weights}
    for node in current().graph.nodes:
        if node.op == "Add":
            found = {x for operand in node.inputs for x in terms.get(_unviewed(operand), ())}
            terms[node.outputs[0]] = found
            if len(found) > 1:
                yield found, node.location


def _unviewed(value: Value) -> Value:
    while value.node is not None and value.node.op in _VIEWS:
        value = value.node.inputs[0]
    return value
