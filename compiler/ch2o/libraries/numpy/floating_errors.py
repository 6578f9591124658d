"""NumPy's handling of floating-point errors. A graph never warns of them."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING

from ch2o.errors import Unsupported
from ch2o.interpreter.registry import intrinsic, rule
from ch2o.interpreter.syntax.try_with import NativeContext
from ch2o.pyvalue import PyValue

import numpy as np

if TYPE_CHECKING:
    from ch2o.interpreter.machine import Interpreter


def _expect_silence(**actions: object) -> None:
    if not set(actions.values()) <= {None, "ignore", "warn", "print"}:
        raise Unsupported(
            "a graph cannot trap floating-point errors", "Test the result with `np.isfinite`."
        )


@rule(np.errstate)
def errstate(**actions: PyValue) -> NativeContext:
    _expect_silence(**actions)
    return NativeContext(functools.partial(np.errstate, **actions))  # for `geterr` to see


@intrinsic(np.seterr)
def seterr(vm: Interpreter, all: PyValue = None, **actions: PyValue) -> PyValue:
    _expect_silence(all=all, **actions)
    _expect_only(vm, "seterr")
    return vm.heap.new_dict(np.geterr())


@intrinsic(np.geterr)
def geterr(vm: Interpreter) -> PyValue:
    _expect_only(vm, "geterr")
    return vm.heap.new_dict(np.geterr())


def _expect_only(vm: Interpreter, name: str) -> None:
    """`seterr` is dropped, so `geterr` would not see it, in this call or in the next."""
    if vm.heap.caches.setdefault(id(np.geterr), name) != name:
        raise Unsupported("`geterr` cannot be compiled beside `seterr`", "Use `np.errstate`.")
