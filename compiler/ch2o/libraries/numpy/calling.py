"""What all of NumPy's functions share: the arguments `out` and `where`."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ch2o.errors import Unsupported
from ch2o.interpreter.calls import dispatch
from ch2o.interpreter.state.values import UNSET, Array
from ch2o.pyvalue import PyValue
from ch2o.tensor.core import as_tensor

import numpy as np

if TYPE_CHECKING:
    from ch2o.interpreter.machine import Interpreter


def _call_with_out(
    vm: Interpreter, function: PyValue, args: list[PyValue], keywords: dict[str, PyValue]
) -> PyValue:
    if isinstance(function, np.ufunc) and function.nout == 1 and len(args) == function.nin + 1:
        return vm.call(function, args[:-1], {**keywords, "out": args[-1]})
    if keywords.get("out") is None:
        return UNSET
    keywords = dict(keywords)
    out = vm.decide(keywords.pop("out"))
    out = vm.decide(out[0]) if isinstance(out, tuple) and len(out) == 1 else out
    if not isinstance(out, Array):
        raise Unsupported("`out` must be one array", "Assign the result instead.")
    mask = keywords.pop("where", True) if isinstance(function, np.ufunc) else True
    result = vm.call(function, args, keywords)

    def store() -> None:
        value = vm.decide(result)
        dtype = as_tensor(value.tensor if isinstance(value, Array) else value).dtype
        if not np.can_cast(dtype, out.tensor.dtype, keywords.get("casting", "same_kind")):
            raise TypeError(f"cannot cast the result from {dtype} to {out.tensor.dtype}")
        if mask is True:
            vm.special("__setitem__", out, ..., value)
        else:
            vm.call(np.copyto, [out, value, "unsafe", mask])

    vm.attempt(store)
    return out


dispatch.ADAPTERS["numpy"] = _call_with_out
dispatch.NEVER_FROM_SOURCE.add("numpy")
