"""Copies the state of a compiled training step back into the model and its optimizer."""

from __future__ import annotations

import ch2o_runtime
from ch2o import libraries
from ch2o.framework import Updater, named_parameters, named_parts
from ch2o.pyvalue import PyValue
from ch2o.training.backward import array_of
from ch2o.training.updates import STEP_COUNT, moment_name, rate_name, updater_of

import numpy as np


def copy_weights(step: ch2o_runtime.Model, model: PyValue, optimizer: PyValue = None) -> None:
    """Copy the trained parameters and persistent values, such as running statistics, into `model`.

    Args:
        step: A loaded training step.
        model: What the step was compiled from, or another model with the same layers.
        optimizer: If given, it gets its moments, step count and learning rate too.

    Raises:
        ValueError: The step is of another model or optimizer. Then nothing is changed.
    """
    libraries.load()
    states = step.get_states()
    if STEP_COUNT not in states:
        raise ValueError("the graph is not a training step: use ch2o.compile_training_step")
    parameters = dict(named_parameters(model))
    arrays = {path: part for path, part in named_parts(model) if isinstance(part, np.ndarray)}
    arrays |= {path: array_of(parameter) for path, parameter in parameters.items()}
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
        _copy_optimizer(states, updater_of(optimizer), parameters)
    for _, array, trained in pairs:
        array[...] = trained


def _trained(step: ch2o_runtime.Model) -> list[str]:
    """The parameters' states follow the step count, and the model's own come before it."""
    names = [state["name"] for state in step.signature["state"]]
    return [name for name in names[names.index(STEP_COUNT) :] if name.startswith("/")]


def _copy_optimizer(
    states: dict[str, np.ndarray], updater: Updater, parameters: dict[str, PyValue]
) -> None:
    names = {
        path: {name: moment_name(path, name) for name in moments}
        for path, parameter in parameters.items()
        if path in states and (moments := updater.moments(parameter)) is not None
    }
    needed = {state for each in names.values() for state in each.values()}
    needed |= {STEP_COUNT, *map(rate_name, updater.rates)}
    holders = updater.holders({id(each): path for path, each in reversed(parameters.items())})
    given = {name for name in states if name.startswith("optimizer")}
    others = {name: _attribute(holders, name, states[name]) for name in given - needed}
    if differing := needed - given | {name for name, found in others.items() if found is None}:
        raise ValueError(
            f"the step is of another optimizer, or its {min(differing)} cannot be copied back"
        )
    updater.restore(
        int(states[STEP_COUNT]),
        {name: float(states[rate_name(name)]) for name in updater.rates},
        [
            (parameters[path], {name: states[state] for name, state in each.items()})
            for path, each in names.items()
        ],
    )
    for found in filter(None, others.values()):
        setattr(*found)


def _attribute(
    holders: dict[str, PyValue], name: str, state: np.ndarray
) -> tuple[PyValue, str, PyValue] | None:
    """The attribute that a state stands for, if it is one number or array, with its new value."""
    prefix, _, attribute = name.rpartition(".")
    held = getattr(holders[prefix], attribute, None) if prefix in holders else None
    if isinstance(held, np.ndarray):
        return holders[prefix], attribute, state
    if isinstance(held, int | float | np.generic) and np.ndim(state) == 0:
        return (
            holders[prefix],
            attribute,
            state[()] if isinstance(held, np.generic) else state.item(),
        )
    return None
