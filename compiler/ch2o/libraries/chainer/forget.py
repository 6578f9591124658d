"""`F.forget`. A graph has no activations to drop, so it is a plain call."""

from __future__ import annotations

from collections.abc import Callable

from ch2o.interpreter.registry import replacement
from ch2o.pyvalue import PyValue

import chainer
import chainer.functions as F


@replacement(F.forget)
def forget(func: Callable[..., PyValue], *xs: PyValue) -> PyValue:
    result = func(*[chainer.as_variable(x) for x in xs])
    outputs = result if isinstance(result, tuple) else (result,)
    for output in outputs:
        if not isinstance(output, chainer.Variable):
            raise RuntimeError("the function of F.forget must return a Variable or a tuple of them")
    outputs = tuple([output[...] for output in outputs])  # new Variables, even for arguments
    return outputs[0] if len(outputs) == 1 else outputs
