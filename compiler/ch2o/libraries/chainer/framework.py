"""Chainer, as the compiler and its tools see it."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterable, Iterator

from ch2o.errors import CompileError
from ch2o.framework import FRAMEWORKS, Updater, named_parameters, named_parts
from ch2o.libraries.chainer import weights
from ch2o.libraries.chainer.optimizers import ChainerUpdater
from ch2o.pyvalue import PyValue

import chainer
import chainer.functions as F
import numpy as np
from chainer.utils.type_check import InvalidType


class Chainer:
    package = "chainer"
    tensor_class: type = chainer.Variable
    records_writes = False
    takes_arrays = True
    holds_parts_in_dicts = opens_objects = pins_options = False

    def to_array(self, tensor: PyValue) -> np.ndarray | None:
        array: np.ndarray | None = tensor.array
        return array

    def from_array(self, array: np.ndarray) -> PyValue:
        return chainer.Variable(array)

    def is_parameter(self, tensor: PyValue) -> bool:
        return isinstance(tensor, chainer.Parameter)

    def sources(self, tensor: PyValue) -> Iterator[PyValue]:
        pending, seen = [tensor.creator_node], {None, tensor.creator_node}
        while pending:
            for node in getattr(pending.pop(), "inputs", None) or ():
                if isinstance(source := node.get_variable_or_none(), chainer.Parameter):
                    yield source
                if node.creator_node not in seen:
                    seen.add(node.creator_node)
                    pending.append(node.creator_node)

    def restorer(self, tensor: PyValue) -> Callable[[], object]:
        return lambda: None

    def named_parts(self, model: PyValue) -> Iterator[tuple[str, PyValue]]:
        if isinstance(model, chainer.Link):
            for path, link in model.namedlinks():
                yield path, link
                for name in sorted(link._persistent):
                    if isinstance(held := getattr(link, name), np.ndarray):
                        yield f"{path.rstrip('/')}/{name}", held
            yield from model.namedparams()

    def entry_point(self, model: PyValue, method: PyValue) -> PyValue | None:
        return getattr(model, "forward", None) if method is chainer.Link.__call__ else None

    @contextlib.contextmanager
    def mode(self, model: PyValue, train: bool, gradients: bool) -> Iterator[None]:
        for path, each in named_parameters(model) if gradients else ():
            if isinstance(each, chainer.Parameter) and not (
                each.requires_grad and each.node.requires_grad
            ):
                raise CompileError(
                    f"the parameter {path} does not require a gradient\n"
                    "  To freeze it, call `disable_update()` on its link."
                )
        with (
            chainer.using_config("train", train),
            chainer.using_config("enable_backprop", gradients),
            # `@static_graph` only caches a schedule.
            chainer.using_config("use_static_graph", False),
        ):
            yield

    def set_evaluating(self, model: PyValue) -> None:
        """Chainer's mode is in its configuration, which `mode` sets."""

    def seeded(self, seed: int) -> contextlib.AbstractContextManager[object]:
        return contextlib.nullcontext()  # it draws from NumPy's generator

    def records_gradients(self) -> bool:
        return bool(chainer.config.enable_backprop)

    def is_type_check(self, error: BaseException) -> bool:
        return isinstance(error, InvalidType)

    def native_gradients(self, model: PyValue, leaves: Iterable[PyValue]) -> dict[str, np.ndarray]:
        parameters = {
            path: each
            for path, each in named_parameters(model)
            if isinstance(each, chainer.Parameter)
        }
        for parameter in parameters.values():
            parameter.cleargrad()
        sums = [
            F.cast(F.sum(leaf), np.float64)
            for leaf in leaves
            if isinstance(leaf, chainer.Variable) and leaf.requires_grad and leaf.dtype.kind == "f"
        ]
        if sums:
            total = sum(sums[1:], sums[0])
            total.backward()
            total.unchain_backward()
        # A graph's gradients do not reach through its state into earlier calls.
        links = [vars(part) for _, part in named_parts(model) if isinstance(part, chainer.Link)]
        for held in _variables(links):
            held.unchain()
        return {
            path: np.zeros_like(each.array) if each.grad is None else each.grad.copy()
            for path, each in parameters.items()
        }

    def load_weights(self, model: PyValue, path: str, prefix: str | None) -> str:
        return weights.load_weights(model, path, prefix)

    def updater(self, optimizer: PyValue) -> Updater | None:
        return ChainerUpdater(optimizer) if isinstance(optimizer, chainer.Optimizer) else None


def _variables(held: PyValue) -> Iterator[PyValue]:
    if isinstance(held, chainer.Variable):
        yield held
    elif isinstance(held, dict | list | tuple):
        for item in held.values() if isinstance(held, dict) else held:
            yield from _variables(item)


FRAMEWORKS.append(Chainer())
