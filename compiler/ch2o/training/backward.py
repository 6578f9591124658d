"""Adds the backward pass to an evaluated model."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from ch2o.autodiff import active_values, differentiate, expand_recurrent
from ch2o.compile.evaluation import Evaluation
from ch2o.compile.options import Options
from ch2o.compile.pipeline import apply_passes
from ch2o.errors import Unsupported
from ch2o.framework import framework_of, named_parameters
from ch2o.graph.ir import Value
from ch2o.interpreter.state.heap import Heap
from ch2o.interpreter.state.values import Array
from ch2o.optimize import LOOP_PASSES
from ch2o.pyvalue import PyValue

import numpy as np


def array_of(held: PyValue) -> np.ndarray:
    """The memory of an array, or of a framework's tensor that is initialised."""
    framework = framework_of(type(held))
    array = held if framework is None else framework.to_array(held)
    assert isinstance(array, np.ndarray)
    return array


def value_of(heap: Heap, parameter: PyValue) -> Value:
    """The parameter's value in the graph, which it gains if the model did not use it."""
    wrapped: Array = heap.wrap(parameter)
    return wrapped.tensor.value


def expect_no_state_in(
    heap: Heap, model: PyValue, matters: Callable[[PyValue, PyValue], bool]
) -> None:
    """Refuse state that may be a parameter, since the graph keeps a copy of it.

    Call it before the model, when only state can share a parameter's memory. `matters` gets the
    parameter and that state.
    """
    for path, parameter in named_parameters(model):
        if (own := heap.arrays.get(id(parameter))) is not None and any(
            state is not own and matters(parameter, state) for state in heap.aliases(own).values()
        ):
            raise Unsupported(
                f"what the model keeps between calls may be the parameter {path}, or a view of it",
                "Read the parameter on each call, and keep only what is computed from it.",
            )


def is_itself(parameter: PyValue, state: PyValue) -> bool:
    return not isinstance(state, Array) or state.tensor.kind is type(parameter)


def backward(
    evaluation: Evaluation, heap: Heap, options: Options, variables: Iterable[Value]
) -> dict[Value, Value]:
    """The gradients of the sum of the result."""
    variables = list(variables)
    _expect_no_earlier_history(evaluation, heap, set(variables))
    if options.optimize:  # what leaves a loop now also stays out of its backward loop
        apply_passes(evaluation, *LOOP_PASSES)
    active = active_values(evaluation.builder.graph, evaluation.outputs.values(), variables)
    apply_passes(evaluation, expand_recurrent(active))
    gradients = differentiate(list(evaluation.outputs.values()), variables)
    evaluation.builder.location = evaluation.location
    return gradients


def _expect_no_earlier_history(evaluation: Evaluation, heap: Heap, variables: set[Value]) -> None:
    """Refuse a gradient that would reach a parameter through a tensor made before the call."""
    earlier = {
        array.tensor.value: heap.names.get(id(source), "a parameter")
        for array in list(heap.arrays.values())
        if (framework := framework_of(type(array.origin)))
        for source in framework.sources(array.origin)
        if value_of(heap, source) in variables
    }
    graph = evaluation.builder.graph
    active = active_values(graph, evaluation.outputs.values(), earlier) if earlier else set()
    for value in filter(active.__contains__, earlier):
        readers = (node.location for node in graph.walk() if value in node.inputs)
        raise Unsupported(
            f"this uses a Variable that was computed from {earlier[value]} before the call",
            "Compute it in the call, or `unchain()` it to use it as a constant.",
            next(readers, evaluation.location),
        )
