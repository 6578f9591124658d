"""Complex numbers: the rules that are about them, and the list of the others that hold for them."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable

from ch2o.graph.ir import COMPLEX128
from ch2o.interpreter import registry
from ch2o.interpreter.registry import attribute, member, takes_complex
from ch2o.libraries.numpy.arguments import array
from ch2o.libraries.numpy.promotion import native_dtype
from ch2o.libraries.numpy.rules import both, method, rule
from ch2o.libraries.numpy.ufuncs import ON_COMPLEX
from ch2o.pyvalue import PyValue
from ch2o.tensor import PYTHON, ArrayLike, Flag, Tensor, complexes, ops
from ch2o.tensor.core import as_tensor, is_weak

import numpy as np

# A name joins this list with a test: a rule that assumes real numbers may be silently wrong.
FUNCTIONS = """
    angle append array asanyarray asarray ascontiguousarray astype atleast_1d atleast_2d
    broadcast_to column_stack complex128 complex64 concatenate conj conjugate convolve copy cumsum
    diag diagonal diff dot einsum empty empty_like expand_dims eye fill flatten flip full full_like
    hstack imag inner iscomplexobj isscalar kron matmul mean moveaxis ndim ones ones_like outer pad
    ravel real repeat reshape result_type roll shape size split squeeze stack sum swapaxes take
    tensordot tile trace transpose tril triu vdot vstack where zeros zeros_like
""".split()
_ARITHMETIC = "add sub mul truediv pow matmul".split()
_SPECIAL = "abs neg pos eq ne getitem setitem len iter copy deepcopy".split()
_ATTRIBUTES = "shape ndim size dtype itemsize nbytes T mT real imag".split()

takes_complex(
    *both(*FUNCTIONS),
    *ON_COMPLEX,
    *(np.fft.fftshift, np.fft.ifftshift, np.linalg.norm),
    *(method(f"__{form}{name}__") for name in _ARITHMETIC for form in ("", "r", "i")),
    *(method(f"__{name}__") for name in _SPECIAL),
    *(attribute(np.ndarray, name) for name in _ATTRIBUTES),
)


@rule(np.angle)
def angle(z: ArrayLike, deg: Flag = False) -> Tensor:
    x = array(z)
    dtype = native_dtype(np.angle, x)
    radians = complexes.angle(x if complexes.is_complex(x) else ops.cast(x, dtype))
    return radians * (180 / math.pi) if deg else radians


# Python's own, as in `-2j * math.pi / len(x)`


def _python_rule(target: registry.Member, function: Callable[..., Tensor]) -> None:
    def on_numbers(*operands: PyValue) -> object:
        if not all(map(is_weak, operands)):
            return NotImplemented
        return function(*(as_tensor(each, COMPLEX128) for each in operands)).of_kind(PYTHON)

    registry.rule(target)(on_numbers)
    takes_complex(target)


def _divided(a: Tensor, b: Tensor) -> Tensor:
    return a / ops.checked(b, b != 0, ZeroDivisionError("complex division by zero"))


def _define_pair(name: str, function: Callable[[Tensor, Tensor], Tensor]) -> None:
    _python_rule(member(complex, f"__{name}__"), function)
    _python_rule(member(complex, f"__r{name}__"), lambda a, b: function(b, a))


for _name in "add", "sub", "mul":
    _define_pair(_name, getattr(operator, _name))
_define_pair("truediv", _divided)
_python_rule(member(complex, "__eq__"), operator.eq)
_python_rule(member(complex, "__ne__"), operator.ne)
_python_rule(member(complex, "__neg__"), operator.neg)
_python_rule(member(complex, "__abs__"), complexes.magnitude)
_python_rule(member(complex, "conjugate"), complexes.conjugate)
_python_rule(attribute(complex, "real"), complexes.real)
_python_rule(attribute(complex, "imag"), complexes.imag)
