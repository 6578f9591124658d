"""Adds the backward pass to an evaluated model."""

from __future__ import annotations

from collections.abc import Iterable

from ch2o.autodiff import differentiate
from ch2o.compile.evaluation import Evaluation
from ch2o.compile.options import Options
from ch2o.compile.pipeline import apply_pass
from ch2o.framework import framework_of
from ch2o.graph.ir import Type, Value
from ch2o.optimize import optimize_loops
from ch2o.pyvalue import PyValue

import numpy as np


def array_of(parameter: PyValue) -> np.ndarray:
    """The memory of one of `named_parameters`."""
    framework = framework_of(type(parameter))
    array = None if framework is None else framework.to_array(parameter)
    assert array is not None
    return array


def value_of(evaluation: Evaluation, path: str, parameter: PyValue) -> Value:
    """The parameter's value in the graph, which it gains if the model did not use it."""
    if id(parameter) not in evaluation.weights:
        array = array_of(parameter)
        value = evaluation.weights[id(parameter)] = Value(Type(array.dtype, array.shape), name=path)
        value.weights = array
    return evaluation.weights[id(parameter)]


def backward(
    evaluation: Evaluation, options: Options, variables: Iterable[Value]
) -> dict[Value, Value]:
    """The gradients of the sum of the result."""
    if options.optimize:  # what leaves a loop now also stays out of its backward loop
        apply_pass(evaluation, optimize_loops)
    gradients = differentiate(list(evaluation.outputs.values()), variables)
    evaluation.builder.location = evaluation.location
    return gradients
