"""Does for a model what its user would do in Python before compiling it."""

from __future__ import annotations

import inspect
from typing import NamedTuple

from ch2o.cli.console import Failure, count, say
from ch2o.cli.spec import users_code
from ch2o.framework import FRAMEWORKS, Framework, named_parameters
from ch2o.pyvalue import PyValue
from ch2o.testing.comparison import array_of, like
from ch2o.testing.native import Arguments, Failed, Native, framework_of_layer
from ch2o.testing.snapshot import global_names, reachable
from ch2o.training.updates import updater_of

import numpy as np


class Layer(NamedTuple):
    framework: Framework
    model: PyValue


def outermost_layers(model: PyValue) -> list[Layer]:
    """The model or its owner if that is a layer, or else the layers that it refers to."""
    owner = getattr(model, "__self__", model)
    start = owner if framework_of_layer(owner) else model
    reached = reachable(start, stop=lambda item: framework_of_layer(item) is not None)
    layers = [Layer(its, each) for each in reached if (its := framework_of_layer(each))]
    inner = {
        id(part)
        for framework, layer in layers
        for _, part in framework.named_parts(layer)
        if part is not layer
    }
    return [layer for layer in layers if id(layer.model) not in inner]


def only_layer(layers: list[Layer], option: str) -> Layer:
    # Those without weights, such as a loss or a transform, leave no doubt about which is meant.
    weighted = [each for each in layers if _has_weights(each)] or layers
    if len(weighted) != 1:
        found = ", ".join(sorted(type(each.model).__name__ for each in weighted)) or "none"
        raise Failure(
            f"{option} needs a module or a link, a method of one, or a function that uses exactly "
            f"one; this uses {found}"
        )
    return weighted[0]


def optimizer_from(made: PyValue, layers: list[Layer]) -> PyValue:
    """An optimizer that is set up, given one, its class, or a function of the model."""
    with users_code("making the optimizer"):
        if isinstance(made, type):
            made = made()
        elif callable(made):
            made = made(only_layer(layers, "--optimizer").model)
        if hasattr(made, "setup") and getattr(made, "target", None) is None:
            made.setup(only_layer(layers, "--optimizer").model)
    try:
        updater_of(made)
    except TypeError as error:
        raise Failure(f"--optimizer: {error}") from None
    return made


def load_weights(layers: list[Layer], path: str, prefix: str | None) -> None:
    framework, model = only_layer(layers, "--weights")
    prefix = framework.load_weights(model, path, prefix)
    arrays = {id(each): array_of(each) for _, each in named_parameters(model)}
    loaded = count(sum(each.size for each in arrays.values() if each is not None), "parameter")
    say(f"loaded {loaded} from {path}" + (f", under {prefix}" if prefix else ""))


def _has_weights(layer: Layer) -> bool:
    parts = layer.framework.named_parts(layer.model)
    return any(isinstance(part, layer.framework.tensor_class) for _, part in parts)


def as_taken(
    model: PyValue, layers: list[Layer], calls: list[Arguments], train: bool
) -> list[Arguments]:
    """The calls with tensors for their arrays, if the model is of a framework that needs them.

    A function may begin with `torch.from_numpy`, or use no layer at all. So the likelier kind is
    tried in Python, and gives way to the other if only that one is accepted.
    """
    framework = next((each for each in FRAMEWORKS if not each.takes_arrays), None)
    if framework is None or layers and all(each.framework.takes_arrays for each in layers):
        return calls
    tensors = [_with_tensors(framework, each) for each in calls]
    wants_tensors = layers or _is_written_for(framework, model)
    likelier, other = (tensors, calls) if wants_tensors else (calls, tensors)
    native = Native(model, train=train)
    if _rejects(native, likelier[0]) and not _rejects(native, other[0]):
        return other
    return likelier


def _rejects(native: Native, inputs: Arguments) -> bool:
    return isinstance(native.run([inputs])[0], Failed)


def _is_written_for(framework: Framework, model: PyValue) -> bool:
    """The packages that a function names decide, or else those that its file does."""
    function = inspect.unwrap(model if inspect.isroutine(model) else type(model).__call__)
    scope = getattr(function, "__globals__", {})
    own = global_names(function.__code__) if hasattr(function, "__code__") else set()
    for values in [scope[name] for name in own & scope.keys()], [model, *scope.values()]:
        packages = set(map(_package, values)) & {np.__name__, framework.package}
        if packages:
            return framework.package in packages
    return False


def _package(value: PyValue) -> str:
    name = value.__name__ if inspect.ismodule(value) else getattr(value, "__module__", "")
    return str(name).partition(".")[0]


def _with_tensors(framework: Framework, value: PyValue) -> PyValue:
    if type(value) is dict:
        return {key: _with_tensors(framework, item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return like(value, [_with_tensors(framework, item) for item in value])
    return framework.from_array(value) if isinstance(value, np.ndarray) else value
