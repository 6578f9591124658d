"""What the compiler and its tools need to know about a deep-learning framework.

A framework is one folder in `libraries/`, named after its package. Its `framework.py` registers one
`Framework`, and its other modules register rules. The folder is loaded only once the user's code
has imported the package, so no framework is a dependency of ch2o.
"""

from __future__ import annotations

import contextlib
import dataclasses
import inspect
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Protocol

from ch2o.pyvalue import PyValue

import numpy as np

if TYPE_CHECKING:
    from ch2o.graph.ir import Value
    from ch2o.interpreter.machine import Interpreter
    from ch2o.tensor import Tensor


class Framework(Protocol):
    package: str
    tensor_class: type
    records_writes: bool  # whether a change in place has a gradient
    takes_arrays: bool  # whether its layers take NumPy arrays as they are
    opens_objects: bool  # whether an object that holds its tensors is an input, array by array
    pins_options: bool  # whether a model's **kwargs are pinned where they choose what it does
    holds_parts_in_dicts: bool  # whether a layer's buffers are entries, and not attributes

    def to_array(self, tensor: PyValue) -> np.ndarray | None:
        """The tensor's own memory, or None if it is a lazy parameter that has none yet."""

    def from_array(self, array: np.ndarray) -> PyValue:
        """A tensor with these contents."""

    def is_parameter(self, tensor: PyValue) -> bool:
        """Whether it is trained, and so is stored as it is rather than folded."""

    def sources(self, tensor: PyValue) -> Iterator[PyValue]:
        """The parameters that a tensor was computed from, if it would pass gradients on to them."""

    def restorer(self, tensor: PyValue) -> Callable[[], object]:
        """What gives a tensor its present memory again, where restoring its attributes does not."""

    def named_parts(self, model: PyValue) -> Iterator[tuple[str, PyValue]]:
        """The layers, parameters and buffers of a model, by path; nothing for any other object."""

    def entry_point(self, model: PyValue, method: PyValue) -> PyValue | None:
        """The method that takes a model's arguments, if `method` only passes them on."""

    def mode(self, model: PyValue, train: bool, gradients: bool) -> AbstractContextManager[object]:
        """The context in which a model is compiled, and run natively.

        It is entered for every loaded framework. So one without gradients raises `CompileError`
        for `gradients` only if it is among `frameworks_of(model)`.
        """

    def set_evaluating(self, model: PyValue) -> None:
        """Put a model in evaluation mode, where the mode belongs to the model."""

    def seeded(self, seed: int) -> AbstractContextManager[object]:
        """A context in which its own generator, if it has one, starts from `seed`."""

    def records_gradients(self) -> bool:
        """Whether results that are made now pass gradients on.

        It is asked for each of the framework's tensors that a rule makes. So one without gradients
        can raise `Unsupported` here, to refuse a function that has no layers at its line.
        """

    def is_type_check(self, error: BaseException) -> bool:
        """Whether an error comes from checks of arguments that a graph need not repeat."""

    def native_gradients(self, model: PyValue, leaves: Iterable[PyValue]) -> dict[str, np.ndarray]:
        """The gradients of the sum of a native result's leaves, keyed as `named_parameters` is."""

    def load_weights(self, model: PyValue, path: str, prefix: str | None) -> str:
        """Fill in a model's weights from a file. Gives the prefix that they stood under."""

    def updater(self, optimizer: PyValue) -> Updater | None:
        """None if it is not this framework's. Raises `CompileError` if it cannot be compiled."""


@dataclasses.dataclass(eq=False)
class Trainee:
    """A parameter while a step updates it. `moments` is what the optimizer remembers of it."""

    parameter: PyValue
    weights: Tensor
    gradient: Tensor
    moments: dict[str, Tensor]
    changes_gradient: bool = False  # whether the update writes into the gradient's array


@dataclasses.dataclass
class StepValues:
    """What an update starts from. It leaves its results in the same fields."""

    trainees: list[Trainee]  # one for each of the updater's `parameters`
    steps: Tensor
    rates: dict[str, Tensor]
    arguments: int  # how many the model takes by position
    keywords: list[str]
    read_by_model: Collection[Value]
    moves_arrays: bool = False  # whether an array that the update handles takes another's place


class Updater(Protocol):
    """An optimizer, as a training step sees it."""

    optimizer: PyValue
    steps: int  # how many it has made
    rates: dict[str, float]  # the hyperparameters that may be changed between steps
    parameters: list[tuple[str, PyValue]]  # each that it has, once, whether it trains it or not

    def moments(self, parameter: PyValue) -> dict[str, np.ndarray] | None:
        """What it remembers of a parameter now, or None if it does not train that one."""

    def parts(self) -> Iterable[PyValue]:
        """The objects that decide what a step does, which the model must not change."""

    def holders(self, paths: Mapping[int, str]) -> dict[str, PyValue]:
        """Names for those whose attributes may be state, given the parameters' paths by id."""

    def changing(
        self, steps: Tensor, rates: Mapping[str, Tensor]
    ) -> Iterable[tuple[PyValue, str, Tensor | None]]:
        """The attributes that change between steps, each with its value if the graph has one."""

    def update(self, vm: Interpreter, values: StepValues) -> None:
        """Evaluate one update."""

    def gradients(
        self,
        needed: Collection[Value],
        changed: Mapping[Value, bool],
        backward: Callable[[list[Value]], dict[Value, Value]],
    ) -> dict[Value, Value]:
        """Call `backward`, once. `changed` has each parameter's `changes_gradient`."""

    def restore(
        self,
        steps: int,
        rates: Mapping[str, float],
        moments: Iterable[tuple[PyValue, dict[str, np.ndarray]]],
    ) -> None:
        """Give the optimizer what a compiled step has reached."""


FRAMEWORKS: list[Framework] = []  # those that `libraries.load` has found in use


def framework_of(cls: type) -> Framework | None:
    """The framework of which `cls` is a tensor class."""
    for framework in FRAMEWORKS:
        if issubclass(cls, framework.tensor_class):
            return framework
    return None


def frameworks_of(model: PyValue) -> list[Framework]:
    """Those that have layers in a model, a method's owner, or what a function refers to."""
    holders = _holders(model).values()
    return [each for each in FRAMEWORKS if any(_has_parts(each, holder) for holder in holders)]


def named_parts(model: PyValue) -> Iterator[tuple[str, PyValue]]:
    """Paths for the parts of the model, or of the models that it holds or closes over."""
    for prefix, holder in _holders(model).items():
        for framework in FRAMEWORKS:
            for path, part in framework.named_parts(holder):
                if path.startswith("/"):
                    yield (prefix + path).rstrip("/") or "/", part
                else:  # the framework joins names with dots
                    yield ".".join(filter(None, [prefix.lstrip("/"), path])), part


def named_parameters(model: PyValue) -> list[tuple[str, PyValue]]:
    """Those that are initialised. A tied one is listed under each of its names."""
    return [
        (path, part)
        for path, part in named_parts(model)
        if (framework := framework_of(type(part)))
        and framework.is_parameter(part)
        and framework.to_array(part) is not None
    ]


def _has_parts(framework: Framework, holder: PyValue) -> bool:
    return any(True for _ in framework.named_parts(holder))


def _holders(model: PyValue) -> dict[str, PyValue]:
    """The objects in which to look for layers, by the prefix of their paths."""
    root = getattr(model, "__self__", model)
    if any(_has_parts(framework, root) for framework in FRAMEWORKS):
        return {"": root}
    held = getattr(root, "__dict__", {})
    if inspect.isfunction(root):
        with contextlib.suppress(ValueError):  # a cell that is still empty
            found = inspect.getclosurevars(root)
            held = {**found.globals, **found.nonlocals}
    return {f"/{name}": held[name] for name in sorted(held)}
