"""The two steps of validating an input that look at its memory. The rest compiles as it is."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ch2o.interpreter.calls import source_calls
from ch2o.interpreter.registry import intrinsic, replacement
from ch2o.libraries.numpy.rules import available
from ch2o.pyvalue import PyValue

import numpy as np
from sklearn.utils import validation

if TYPE_CHECKING:
    from ch2o.interpreter.machine import Interpreter


@replacement(*available("_assert_all_finite_element_wise", module=validation))
def expect_finite(X: PyValue, *, allow_nan: bool, input_name: str = "", **options: PyValue) -> None:
    name = f"Input {input_name}".strip()
    if not allow_nan and np.isnan(X).any():
        raise ValueError(f"{name} contains NaN.")
    if np.isinf(X).any():
        raise ValueError(f"{name} contains infinity or a value too large for {X.dtype!r}.")


@intrinsic(validation.check_array)
def check_array(
    vm: Interpreter, *args: PyValue, copy: PyValue = False, **options: PyValue
) -> PyValue:
    """Its source copies only what shares memory with the input. Always copying is the same."""
    if vm.truth(copy) is not True:
        return source_calls.call(vm, validation.check_array, list(args), {"copy": copy, **options})
    order = vm.decide(options.pop("order", None)) or "K"
    options.pop("force_writeable", None)
    checked = source_calls.call(vm, validation.check_array, list(args), options)
    return vm.call(np.array, [checked], {"order": order})
