"""What code may ask of PyTorch itself. The answers are those of eager execution on the CPU."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, NoReturn

from ch2o.errors import Unsupported
from ch2o.interpreter.objects import native_calls
from ch2o.interpreter.registry import intrinsic, member, pure
from ch2o.interpreter.state.heap import Key
from ch2o.libraries.torch.framework import NO_GRADIENTS, TRAIN_FIRST
from ch2o.libraries.torch.private import TENSOR_BASE, available
from ch2o.libraries.torch.rules import methods
from ch2o.libraries.torch.values import CPU
from ch2o.pyvalue import PyValue

import torch

if TYPE_CHECKING:
    from ch2o.interpreter.machine import Interpreter

GRAD_ENABLED = Key("whether gradients are enabled", False)

_ANSWERS: list[tuple[PyValue, str]] = [
    (
        False,
        """
        _C._has_torch_function _C._has_torch_function_unary _C._has_torch_function_variadic
        _C._is_tracing _C._are_functorch_transforms_active _C._is_torch_function_mode_enabled
        _C._is_any_autocast_enabled is_autocast_enabled is_autocast_cpu_enabled jit.is_tracing
        jit.is_scripting compiler.is_compiling compiler.is_dynamo_compiling compiler.is_exporting
        onnx.is_in_onnx_export cuda.is_available cuda.is_initialized
        cuda.is_current_stream_capturing xpu.is_available backends.mps.is_available
        is_inference_mode_enabled _C._functorch.is_functorch_wrapped_tensor _is_functional_tensor
        """,
    ),
    (None, "_C._get_tracing_state _C._log_api_usage_once clear_autocast_cache"),
    (0, "_C._len_torch_dispatch_stack _C._len_torch_function_stack cuda.device_count"),
    (CPU, "get_default_device"),
]
for _answer, _paths in _ANSWERS:
    intrinsic(*available(*_paths.split()))(lambda vm, *args, answer=_answer, **keywords: answer)

_PURE_CLASSES = (torch.dtype, torch.device, torch.finfo, torch.iinfo, torch.layout)
_PURE = available(
    *"""
    promote_types can_cast get_default_dtype get_autocast_dtype get_num_threads memory_format
    are_deterministic_algorithms_enabled is_deterministic_algorithms_warn_only_enabled
    is_autocast_cache_enabled amp.is_autocast_available backends.mha.get_fastpath_enabled
    _C._is_autocast_available _C._get_privateuse1_backend_name _C._get_cudnn_enabled
    _C._get_mkldnn_enabled _C._nn._parse_to torch_version.TorchVersion
    """.split()
)
for _class in (*_PURE_CLASSES, *available("torch_version.TorchVersion")):
    _PURE += [_class, *filter(callable, vars(_class).values())]
_PURE_IDS = frozenset(map(id, _PURE))


@pure
def is_pure(function: PyValue) -> bool:
    return id(function) in _PURE_IDS


@intrinsic(torch.device)
def device(vm: Interpreter, *args: PyValue, **keywords: PyValue) -> torch.device:
    """One object stands for the CPU, so that paths that meet agree on it."""
    args, pairs = native_calls.static_value(vm, (args, tuple(keywords.items())), "a device")
    made: torch.device = native_calls.run(torch.device, *args, **dict(pairs))
    return CPU if made == CPU else made


@intrinsic(torch.is_grad_enabled)
def is_grad_enabled(vm: Interpreter) -> PyValue:
    """The flag changes no value by itself, but modules choose their paths by it."""
    return vm.heap.peek((id(CPU), GRAD_ENABLED))


@intrinsic(*available("_C._set_grad_enabled"))
def set_grad_enabled(vm: Interpreter, mode: PyValue) -> None:
    vm.heap.owners[id(CPU)] = CPU
    vm.heap.put((id(CPU), GRAD_ENABLED), mode)


def _nothing(vm: Interpreter, *args: PyValue, **keywords: PyValue) -> None:
    return None


for _class in (torch.inference_mode, torch.autocast, torch.autograd.profiler.record_function):
    intrinsic(member(_class, "__enter__"), member(_class, "__exit__"))(_nothing)
intrinsic(member(torch.autograd.profiler.record_function, "__init__"))(_nothing)
intrinsic(*methods("retain_grad", "record_stream"), *available("cuda.empty_cache"))(_nothing)


@intrinsic(member(torch.autocast, "__init__"))
def autocast(
    vm: Interpreter,
    instance: PyValue,
    device_type: PyValue,
    dtype: PyValue = None,
    enabled: PyValue = True,
    cache_enabled: PyValue = None,
) -> None:
    """Autocast for another device leaves the CPU's operators alone."""
    device_type, enabled = native_calls.static_value(vm, (device_type, enabled), "autocast")
    if enabled and device_type == "cpu":
        raise Unsupported("autocast is not supported", "Disable it, and compile in float32.")


def _refusal(cause: str, way_out: str) -> Callable[..., NoReturn]:
    def refuse(*args: PyValue, **keywords: PyValue) -> NoReturn:
        raise Unsupported(cause, way_out)

    return refuse


intrinsic(torch.autograd.grad, torch.autograd.backward, *methods("backward"))(
    _refusal(NO_GRADIENTS, TRAIN_FIRST)
)
intrinsic(torch.manual_seed, member(torch.Generator, "manual_seed"))(
    _refusal(
        "a seed fixes the numbers that are drawn, and a graph cannot draw PyTorch's",
        "Leave the seed out, or draw the numbers beforehand and keep them in a buffer.",
    )
)
intrinsic(
    *methods("as_subclass"), *available("Tensor._make_subclass"), member(TENSOR_BASE, "__new__")
)(_refusal("tensor subclasses are not supported", "Use plain tensors."))
intrinsic(member(torch.jit.ScriptModule, "__call__"))(
    _refusal("a TorchScript module has no Python source", "Compile the module before scripting it.")
)
