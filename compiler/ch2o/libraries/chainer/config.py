"""Configuration, devices and the reporter."""

from __future__ import annotations

import contextlib
from typing import TYPE_CHECKING

from ch2o.errors import Unsupported
from ch2o.interpreter.objects import native_calls
from ch2o.interpreter.registry import intrinsic, member, replacement
from ch2o.interpreter.state.values import UNSET, identical
from ch2o.interpreter.syntax.try_with import NativeContext
from ch2o.libraries.chainer.variable import expect_cpu
from ch2o.pyvalue import PyValue

import chainer
import numpy as np
from chainer import backend, configuration, reporter
from chainer.backends import cuda

if TYPE_CHECKING:
    from ch2o.interpreter.machine import Interpreter


@intrinsic(chainer.using_config)
def using_config(
    vm: Interpreter, name: PyValue, value: PyValue, config: PyValue = chainer.config
) -> PyValue:
    name, value = native_calls.static_value(vm, (name, value), "a configuration value")
    return NativeContext(lambda: chainer.using_config(name, value, config))


@intrinsic(member(configuration.LocalConfig, "__getattr__"))
def read_config(vm: Interpreter, config: PyValue, name: str) -> PyValue:
    return native_calls.run(getattr, config, name)


@intrinsic(
    *(member(c, "__setattr__") for c in (configuration.LocalConfig, configuration.GlobalConfig))
)
def write_config(vm: Interpreter, config: PyValue, name: str, value: PyValue) -> None:
    if not identical(getattr(config, name, UNSET), vm.decide(value)):
        raise Unsupported(
            f"changing `config.{name}` would outlast the call",
            "Use `with chainer.using_config(...)`.",
        )


def _no_context(vm: Interpreter, *args: PyValue, **keywords: PyValue) -> NativeContext:
    return NativeContext(contextlib.nullcontext)


@intrinsic(chainer.using_device)
def using_device(vm: Interpreter, device: PyValue) -> NativeContext:
    expect_cpu(get_device(vm, device))
    return _no_context(vm)


@intrinsic(chainer.get_device)
def get_device(vm: Interpreter, device: PyValue) -> PyValue:
    device = vm.decide(device)
    return (
        device
        if isinstance(device, backend.Device)
        else native_calls.run(chainer.get_device, device)
    )


intrinsic(backend.get_array_module)(lambda vm, *arrays: np)
intrinsic(backend.get_device_from_array)(lambda vm, *arrays: backend.CpuDevice())
intrinsic(cuda.get_device_from_array, cuda.get_device)(lambda vm, *arrays: cuda.DummyDevice)


@replacement(member(backend.CpuDevice, "send"), member(backend.CpuDevice, "send_array"))
def send(device: PyValue, arrays: PyValue) -> PyValue:
    return to_cpu(arrays)


@replacement(cuda.to_cpu)
def to_cpu(array: PyValue, stream: PyValue = None) -> PyValue:
    if isinstance(array, (list, tuple)):
        return type(array)([to_cpu(each) for each in array])
    if array is None or isinstance(array, np.ndarray):
        return array
    if isinstance(array, (np.number, np.bool_)):
        return np.asarray(array)
    raise TypeError("only arrays can be sent to the CPU")


@intrinsic(reporter.report, member(reporter.Reporter, "report"))
def report(vm: Interpreter, *args: PyValue, **keywords: PyValue) -> None:
    """A graph has no observers."""


intrinsic(reporter.report_scope)(_no_context)
for _mode_maker in (chainer.no_backprop_mode, chainer.force_backprop_mode):
    intrinsic(_mode_maker)(lambda vm, make=_mode_maker: NativeContext(make))
