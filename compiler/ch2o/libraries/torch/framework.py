"""PyTorch, as the compiler and its tools see it."""

from __future__ import annotations

import contextlib
import functools
import warnings
from collections.abc import Callable, Iterable, Iterator

from ch2o.errors import CompileError, Unsupported
from ch2o.framework import FRAMEWORKS, Updater, frameworks_of, named_parts
from ch2o.graph.builder import current
from ch2o.libraries.torch.values import numpy_dtype
from ch2o.pyvalue import PyValue

import numpy as np
import torch

NO_GRADIENTS = "gradients and training steps of PyTorch models cannot be compiled"
TRAIN_FIRST = "Train in PyTorch, and compile the trained model with `compile_model`."
_IS_TRAINING = (
    "a module is in training mode, and is compiled so: call `model.eval()`, or pass `train=True`"
)
_CALLER = 7  # frames up from `mode`, where `compile_model` was called


class Torch:
    package = "torch"
    tensor_class: type = torch.Tensor
    records_writes = True
    takes_arrays = False
    holds_parts_in_dicts = opens_objects = pins_options = True

    def to_array(self, tensor: PyValue) -> np.ndarray | None:
        _expect_plain(tensor)
        numpy_dtype(tensor.dtype)
        array: np.ndarray = tensor.numpy(force=True)
        return array

    def from_array(self, array: np.ndarray) -> PyValue:
        return torch.from_numpy(np.array(array))

    def is_parameter(self, tensor: PyValue) -> bool:
        return isinstance(tensor, torch.nn.Parameter)

    def sources(self, tensor: PyValue) -> Iterator[PyValue]:
        return iter(())

    def restorer(self, tensor: PyValue) -> Callable[[], object]:
        return functools.partial(setattr, tensor, "data", tensor.data)

    def named_parts(self, model: PyValue) -> Iterator[tuple[str, PyValue]]:
        if isinstance(model, torch.nn.Module):
            yield from model.named_modules()
            yield from model.named_parameters(remove_duplicate=False)
            yield from model.named_buffers(remove_duplicate=False)

    def entry_point(self, model: PyValue, method: PyValue) -> PyValue | None:
        return getattr(model, "forward", None) if method is torch.nn.Module.__call__ else None

    @contextlib.contextmanager
    def mode(self, model: PyValue, train: bool, gradients: bool) -> Iterator[None]:
        if self in frameworks_of(model):
            if gradients:
                raise CompileError(f"{NO_GRADIENTS}\n  {TRAIN_FIRST}")
            if torch.is_autocast_enabled("cpu"):
                raise CompileError("autocast is not supported\n  Compile outside `torch.autocast`.")
            parts = (part for _, part in named_parts(model) if isinstance(part, torch.nn.Module))
            if not train and any(part.training for part in parts):
                warnings.warn(_IS_TRAINING, stacklevel=_CALLER)
        with torch.no_grad():
            yield

    def set_evaluating(self, model: PyValue) -> None:
        if isinstance(model, torch.nn.Module):
            model.eval()

    @contextlib.contextmanager
    def seeded(self, seed: int) -> Iterator[None]:
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            yield

    def records_gradients(self) -> bool:
        if current().differentiable:
            raise Unsupported(NO_GRADIENTS, TRAIN_FIRST)
        return False

    def is_type_check(self, error: BaseException) -> bool:
        return False

    def native_gradients(self, model: PyValue, leaves: Iterable[PyValue]) -> dict[str, np.ndarray]:
        return {}

    def load_weights(self, model: PyValue, path: str, prefix: str | None) -> str:
        from ch2o.libraries.torch import weights

        return weights.load_weights(model, path, prefix)

    def updater(self, optimizer: PyValue) -> Updater | None:
        if isinstance(optimizer, torch.optim.Optimizer):
            raise CompileError(f"{NO_GRADIENTS}\n  {TRAIN_FIRST}")
        return None


def _expect_plain(tensor: torch.Tensor) -> None:
    if torch.nn.parameter.is_lazy(tensor):
        raise Unsupported("a lazy module has no weights yet", "Call the model once beforehand.")
    if type(tensor) not in (torch.Tensor, torch.nn.Parameter):
        raise Unsupported(
            f"{type(tensor).__name__} is a tensor subclass, which may redefine every operator",
            "Convert it with `tensor.as_subclass(torch.Tensor)`.",
        )
    if tensor.layout != torch.strided or tensor.is_nested:
        raise Unsupported(
            "a sparse or nested tensor cannot be in a graph",
            "Convert it with `to_dense` or `to_padded_tensor`.",
        )
    if tensor.device.type != "cpu":
        raise Unsupported(
            f"a tensor is on the device {tensor.device}",
            "Move the model and its inputs to the CPU.",
        )


FRAMEWORKS.append(Torch())
