"""`F.forget`. A graph has no activations to drop, so it is a plain call.

Chainer calls the function again in the backward pass. So with gradients it is refused where that
second call could differ from the first: if it draws random numbers, or what it reads is changed.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from ch2o.errors import Unsupported
from ch2o.graph import operators
from ch2o.graph.builder import Scope, current
from ch2o.graph.ir import Graph
from ch2o.interpreter.registry import intrinsic, replacement
from ch2o.libraries.chainer.history import keep_places
from ch2o.pyvalue import PyValue

import chainer
import chainer.functions as F

if TYPE_CHECKING:
    from ch2o.interpreter.machine import Interpreter


def _expect_repeatable(func: PyValue, xs: PyValue) -> None:
    """In compiled code, makes the backward pass's call, only to see what it depends on."""


@intrinsic(_expect_repeatable)
def expect_repeatable(vm: Interpreter, func: PyValue, xs: PyValue) -> None:
    if not (current().differentiable and chainer.config.enable_backprop):
        return
    since, scratch = vm.heap.now, Graph()
    vm.heap.begin()
    try:
        with current().inside(Scope(scratch)), vm.heap.watching() as reads:
            with chainer.using_config("in_recomputing", True):
                vm.call(func, list(vm.decide(xs)))
    finally:
        vm.heap.rollback()
    if operators.draws(scratch.nodes):
        raise Unsupported(
            "`F.forget` would draw other random numbers for its backward pass",
            "Draw them outside it.",
        )
    keep_places(vm.heap, {p: v for p, v in reads.items() if vm.heap.age_of(p[0]) < since})


@replacement(F.forget)
def forget(func: Callable[..., PyValue], *xs: PyValue) -> PyValue:
    xs = tuple([chainer.as_variable(x) for x in xs])
    _expect_repeatable(func, xs)
    result = func(*xs)
    outputs = result if isinstance(result, tuple) else (result,)
    for output in outputs:
        if not isinstance(output, chainer.Variable):
            raise RuntimeError("the function of F.forget must return a Variable or a tuple of them")
    outputs = tuple([output[...] for output in outputs])  # new Variables, even for arguments
    return outputs[0] if len(outputs) == 1 else outputs
