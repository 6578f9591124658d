"""A user's own `FunctionNode` or `Function`, compiled from its `forward` and `backward`.

Its `check_type_forward` is not run. Each `backward` here reads `_operands`, so that applying one
object twice, which loses gradients in Chainer, is refused.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from ch2o.graph.builder import current
from ch2o.interpreter.registry import attribute, intrinsic, replacement
from ch2o.interpreter.state.signals import Abandoned
from ch2o.interpreter.state.values import UNKNOWN, Array
from ch2o.libraries.chainer.history import keep_places
from ch2o.pyvalue import PyValue
from ch2o.tensor import Tensor, derivatives

import chainer
import numpy as np
from chainer import Function, FunctionNode, Variable

if TYPE_CHECKING:
    from ch2o.interpreter.machine import Interpreter


def _with_backward(xs: PyValue, ys: PyValue, backward: PyValue) -> PyValue:
    """In compiled code, the Variables `ys`, whose gradients reach `xs` only through `backward`."""


@intrinsic(_with_backward)
def with_backward(vm: Interpreter, xs: PyValue, ys: PyValue, backward: PyValue) -> PyValue:
    if not (current().differentiable and chainer.config.enable_backprop):
        return ys

    def variables(tensors: list[Tensor]) -> tuple[Array, ...]:
        return tuple(vm.heap.born(Array(tensor.of_kind(Variable))) for tensor in tensors)

    def tensors(values: PyValue) -> list[PyValue]:
        return [None if (v := vm.decide(x)) is None else vm.contents(v) for x in vm.decide(values)]

    def gradients(gys: list[Tensor]) -> list[Tensor | None]:
        since = vm.heap.now
        vm.heap.begin()
        try:
            # Without backprop, or the nodes that it applies would be differentiated too.
            with chainer.no_backprop_mode(), vm.heap.watching() as reads:
                gxs = vm.call(backward, [variables(gys)])
            if gxs is UNKNOWN:
                raise Abandoned
            keep_places(vm.heap, {p: v for p, v in reads.items() if vm.heap.age_of(p[0]) < since})
            return tensors(gxs)
        finally:
            vm.heap.rollback()

    return variables(derivatives.with_backward(tensors(xs), tensors(ys), gradients))


def _forward(function: PyValue, inputs: PyValue) -> PyValue:
    """The inputs and outputs as Variables. The function keeps them for its `backward`."""
    xs = tuple([chainer.as_variable(x) for x in inputs])
    function._output_indexes_to_retain = None
    outputs = function.forward(tuple([x.array for x in xs]))
    if not isinstance(outputs, tuple):
        raise TypeError("forward must return a tuple of arrays")
    for output in outputs:
        if not isinstance(output, np.ndarray):
            raise TypeError("forward must return a tuple of arrays")
    function._operands, function._results = xs, tuple([Variable(y) for y in outputs])
    return xs, function._results


def _retained(variables: PyValue, indexes: PyValue) -> PyValue:
    """The arrays, with None for those that were not asked for."""
    return tuple([v.array if i in indexes else None for i, v in enumerate(variables)])


@replacement(FunctionNode.apply)
def apply(self: PyValue, inputs: PyValue) -> PyValue:
    self._input_indexes_to_retain = None
    xs, ys = _forward(self, inputs)
    wanted = tuple([i for i, x in enumerate(xs) if x.dtype.kind == "f"])

    def backward(gys: PyValue) -> PyValue:
        gxs = tuple(self.backward(wanted, gys))
        if len(gxs) == len(self._operands):
            return gxs
        return tuple([gxs[wanted.index(i)] if i in wanted else None for i in range(len(xs))])

    return _with_backward(xs, ys, backward)


@replacement(Function.__call__)
def call(self: PyValue, *inputs: PyValue) -> PyValue:
    self._input_indexes_to_retain = range(len(inputs))
    xs, ys = _forward(self, inputs)

    def backward(gys: PyValue) -> PyValue:
        arrays = _retained(self._operands, self._input_indexes_to_retain)
        return tuple(self.backward(arrays, tuple([gy.array for gy in gys])))

    results = _with_backward(xs, ys, backward)
    return results[0] if len(results) == 1 else results


@replacement(Function.retain_inputs)
def retain_inputs(self: PyValue, indexes: PyValue) -> None:
    self._input_indexes_to_retain = indexes


@replacement(Function.retain_outputs)
def retain_outputs(self: PyValue, indexes: PyValue, retain_after_backward: bool = False) -> None:
    self._output_indexes_to_retain = indexes


@replacement(FunctionNode.get_retained_inputs)
def get_retained_inputs(self: PyValue) -> PyValue:
    return tuple([self._operands[i] for i in self._input_indexes_to_retain or ()])


@replacement(FunctionNode.get_retained_outputs)
def get_retained_outputs(self: PyValue) -> PyValue:
    return tuple([self._results[i] for i in self._output_indexes_to_retain or ()])


@replacement(attribute(Function, "output_data"), attribute(FunctionNode, "output_data"))
def output_data(self: PyValue) -> PyValue:
    return _retained(self._results, self._output_indexes_to_retain)


@replacement(attribute(Function, "inputs"), attribute(FunctionNode, "inputs"))
def operands(self: PyValue) -> PyValue:
    """In place of the graph's nodes, of which a `backward` reads the shapes and dtypes."""
    return self._operands
