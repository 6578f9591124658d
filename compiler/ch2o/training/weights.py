"""Copies the state of a compiled training step back into Chainer."""

from __future__ import annotations

from typing import Any

import ch2o_runtime
from ch2o import libraries
from ch2o.compile.evaluation import named_parts
from ch2o.training.backward import named_parameters

import numpy as np

STEP_COUNT = "optimizer.t"


def rate_name(hyperparameter: str) -> str:
    return f"optimizer.{hyperparameter}"


def moment_name(path: str, moment: str) -> str:
    return f"optimizer{path}/{moment}"


def copy_weights(step: ch2o_runtime.Model, model: Any, optimizer: Any = None) -> None:
    """Copy the trained parameters and persistent values, such as running statistics, into `model`.

    Args:
        step: A loaded training step.
        model: What the step was compiled from, or another model with the same layers.
        optimizer: If given, it gets its moments, step count and learning rate too.

    Raises:
        ValueError: The step is of another model or optimiser. Then nothing is changed.
    """
    libraries.load()
    states = step.get_states()
    if STEP_COUNT not in states:
        raise ValueError("the graph is not a training step: use ch2o.compile_training_step")
    parameters = dict(named_parameters(model))
    arrays = {path: part for path, part in named_parts(model) if isinstance(part, np.ndarray)}
    arrays |= {path: parameter.array for path, parameter in parameters.items()}
    for path in _trained(step):
        if path not in parameters:
            raise ValueError(
                f"the step trains {path}, which the model lacks or has not initialised"
            )
    pairs = [(path, arrays[path], states[path]) for path in states if path in arrays]
    for path, array, trained in pairs:
        if (array.dtype, array.shape) != (trained.dtype, trained.shape):
            raise ValueError(
                f"{path} is {trained.dtype}{list(trained.shape)} in the step, "
                f"but {array.dtype}{list(array.shape)} in the model"
            )
    if optimizer is not None:
        _copy_optimizer(states, optimizer, parameters)
    for _, array, trained in pairs:
        array[...] = trained


def _trained(step: ch2o_runtime.Model) -> list[str]:
    """The parameters' states follow the step count, and the model's own come before it."""
    names = [state["name"] for state in step.signature["state"]]
    return [name for name in names[names.index(STEP_COUNT) :] if name.startswith("/")]


def _copy_optimizer(states: dict[str, Any], optimizer: Any, parameters: dict[str, Any]) -> None:
    from ch2o.libraries.chainer import optimizers

    optimizers.check(optimizer)
    trained = {
        path: (parameter, optimizers.initial_moments(parameter))
        for path, parameter in parameters.items()
        if path in states and optimizers.is_trained(parameter)
    }
    rates = optimizers.rates_of(optimizer)
    needed = {moment_name(path, name) for path, (_, names) in trained.items() for name in names}
    needed |= {STEP_COUNT, *map(rate_name, rates)}
    if differing := needed ^ {name for name in states if name.startswith("optimizer")}:
        raise ValueError(f"the step is of another optimizer: only one has {min(differing)}")

    for name in rates:
        setattr(optimizer.hyperparam, name, float(states[rate_name(name)]))
    steps = int(states[STEP_COUNT]) - optimizer.t
    optimizer.t += steps
    for parameter in filter(optimizers.is_trained, optimizer.target.params()):
        parameter.update_rule.t += steps
    for path, (parameter, names) in trained.items():
        parameter.update_rule._state = {name: states[moment_name(path, name)] for name in names}
