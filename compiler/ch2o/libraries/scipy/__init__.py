"""Rules for SciPy. Its packages are slow to import, so each one's rules wait for its first call."""

from __future__ import annotations

import contextlib
import importlib
import inspect
import sys
import types
from typing import TYPE_CHECKING

from ch2o.errors import Unsupported
from ch2o.interpreter.calls import dispatch
from ch2o.interpreter.registry import pure
from ch2o.interpreter.state.values import UNSET, Array, identical
from ch2o.libraries.scipy import fft as fft  # its functions are objects of another package
from ch2o.libraries.scipy import special as special  # its ufuncs look like NumPy's to `dispatch`
from ch2o.pyvalue import PyValue

if TYPE_CHECKING:
    from ch2o.interpreter.machine import Interpreter

_WITH_RULES = ("linalg", "ndimage", "signal", "sparse", "spatial")
_PURE_PACKAGES = "fftpack linalg ndimage signal signal.windows spatial.distance special".split()
_IMPURE = ("clarkson_woodruff_transform", "choose_conv_method", "geterr", "seterr", "test")


@pure
def is_pure(function: object) -> bool:
    if not isinstance(function, types.FunctionType) or dispatch.package_of(function) != "scipy":
        return False
    name = function.__name__
    packages = (sys.modules.get(f"scipy.{each}") for each in _PURE_PACKAGES)
    is_public = name[0] != "_" and any(getattr(each, name, None) is function for each in packages)
    return is_public and name not in _IMPURE


def _call(
    vm: Interpreter, function: PyValue, args: list[PyValue], keywords: dict[str, PyValue]
) -> PyValue:
    package = f"{getattr(function, '__module__', '')}..".split(".")[1]
    if package in _WITH_RULES and f"{__name__}.{package}" not in sys.modules:
        importlib.import_module(f"{__name__}.{package}")
        return vm.call(function, args, keywords)
    if not is_pure(function):
        return UNSET
    signature, given = inspect.signature(function), dict(keywords)
    # Wrappers pass every option on. One that is left at its default needs no place in a rule.
    defaults = {name: each.default for name, each in signature.parameters.items()}
    chosen = {k: v for k, v in keywords.items() if not identical(v, defaults.get(k, UNSET))}
    if len(chosen) < len(keywords):
        return vm.call(function, args, chosen)
    with contextlib.suppress(TypeError):
        given |= signature.bind(*args, **keywords).arguments
    for name, value in given.items():
        overwrites = name.startswith("overwrite") and vm.decide(value) is not False
        if overwrites or name in ("out", "output") and isinstance(vm.decide(value), Array):
            raise Unsupported(f"`{name}` lets SciPy write to an argument", "Leave it out.")
    return UNSET


dispatch.ADAPTERS["scipy"] = _call
