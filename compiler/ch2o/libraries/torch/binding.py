"""Matches the arguments of a call to an operator's schema, as PyTorch's own parser does.

    x.sum(axis=0, keepdims=True)     sum(Tensor self, int[1]? dim, bool keepdim=False, *, dtype)
                                     gives x=x, dim=[0], keepdim=True, dtype=None

So a rule gets each argument under one name and in one form: a list for a list of ints, a NumPy
dtype, a plain bool, a plain int for an axis, and a Python number for a tensor that stands for one.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence

from ch2o.errors import Unsupported
from ch2o.interpreter.state.signals import holds
from ch2o.libraries.torch import private
from ch2o.libraries.torch.private import Formal, Overload
from ch2o.libraries.torch.values import PYTHON_DTYPES, is_number, is_tensor, item, numpy_dtype
from ch2o.pyvalue import PyValue
from ch2o.tensor import PYTHON, Tensor, TensorList, static
from ch2o.tensor.core import as_tensor

import torch

Arguments = dict[str, PyValue]

_SYNONYMS = {
    "self": ("input", "x", "a", "x1"),
    "input": ("x", "a", "x1"),
    "other": ("x2",),
    "dim": ("axis",),
    "keepdim": ("keepdims",),
}
_AXES = frozenset(
    "dim dims dim0 dim1 dim2 start_dim end_dim dimension source destination axis0 axis1 "
    "dims_self dims_other".split()
)
# They choose a kernel or say how to differentiate, and change no value.
_WITHOUT_EFFECT = frozenset(
    "cudnn_enable cudnn_enabled generator implicit non_blocking pin_memory sparse_grad "
    "scale_grad_by_freq compute_mode path assume_unique check_errors memory_format".split()
)
# Operators whose tensors may be given as Python numbers.
_TAKE_NUMBERS = frozenset(
    "add sub subtract mul multiply div divide true_divide floor_divide".split()
)


def expect_cpu(device: PyValue) -> None:
    if device is not None and torch.device(static(device)).type != "cpu":
        raise Unsupported(
            f"a graph cannot put a tensor on the device {device}",
            "Keep the model on the CPU: the runtime chooses where the graph runs.",
        )


def dtype_of(dtype: PyValue) -> PyValue:
    """None stays None."""
    return dtype and numpy_dtype(PYTHON_DTYPES.get(dtype, dtype))


def _dtype_kind(value: PyValue) -> str:
    return as_tensor(value).dtype.kind


def _is_scalar(value: PyValue) -> bool:
    return is_number(value) or (is_tensor(value) and not value.ndim)


def _is_int(value: PyValue) -> bool:
    return _is_scalar(value) and _dtype_kind(value) in "iu"


def _is_size(value: PyValue) -> bool:
    """Among several ints, a tensor of one element passes too."""
    return _is_int(value) or (is_tensor(value) and value.dtype.kind in "iu")


def _is_list(value: PyValue, test: Callable[[PyValue], bool]) -> bool:
    if isinstance(value, TensorList):
        return test(value.at(0))
    return isinstance(value, list | tuple) and all(map(test, value))


_TESTS: dict[str, Callable[[PyValue], bool]] = {
    "Tensor": is_tensor,
    "number": _is_scalar,
    "float": _is_scalar,
    "int": _is_int,
    "bool": lambda value: is_number(value) and _dtype_kind(value) == "b",
    "str": lambda value: isinstance(value, str),
    "ScalarType": lambda value: isinstance(value, torch.dtype) or value in (*PYTHON_DTYPES,),
    "Device": lambda value: isinstance(value, torch.device | str | int),
    "Layout": lambda value: isinstance(value, torch.layout),
    "MemoryFormat": lambda value: isinstance(value, torch.memory_format),
    "Generator": lambda value: isinstance(value, torch.Generator),
    "List[int]": lambda value: _is_list(value, _is_size),
    "List[float]": lambda value: _is_list(value, _is_scalar),
    "List[Tensor]": lambda value: _is_list(value, is_tensor),
    "List[Optional[Tensor]]": lambda value: _is_list(value, lambda x: x is None or is_tensor(x)),
}


def _fits(formal: Formal, value: PyValue, takes_numbers: bool) -> bool:
    if value is None:
        return formal.optional or (formal.length == 1 and not formal.required)
    if formal.length and _is_int(value):
        return True
    if formal.type == "Tensor" and takes_numbers and is_number(value):
        return True
    return formal.type in _TESTS and _TESTS[formal.type](value)


def number(value: PyValue) -> PyValue:
    """A Python number for a NumPy scalar, or for a tensor of one element."""
    is_run_time_number = isinstance(value, Tensor) and value.kind is PYTHON and value.const is None
    return value if type(value) in PYTHON_DTYPES or is_run_time_number else item(as_tensor(value))


def _converted(formal: Formal, value: PyValue) -> PyValue:
    if value is None or formal.type in ("str", "List[Tensor]", "List[Optional[Tensor]]"):
        return value
    if formal.type == "ScalarType":
        return None if isinstance(value, int) else dtype_of(value)  # an int is a schema's default
    if formal.type == "bool":
        return holds(number(value))
    if formal.name == "split_sizes" and isinstance(value, TensorList):
        return value  # it alone may have a length that is known only at run time
    if formal.type in ("List[int]", "List[float]"):
        several = isinstance(value, list | tuple | TensorList)
        items = [number(each) for each in (value if several else [value])]
        value = items * formal.length if len(items) == 1 and formal.length else items
    elif _is_scalar(value) and not (formal.type == "Tensor" and is_tensor(value)):
        value = number(value)
    return _axis(value, formal.name) if formal.name in _AXES and "int" in formal.type else value


def _axis(value: PyValue, name: str) -> PyValue:
    """One that branches chose among constants, as `x.dim()` may be, is tried each way."""
    if isinstance(value, list):
        return [_axis(each, name) for each in value]
    if isinstance(value, Tensor) and (choice := value.value.made_by("Where")):
        flag, first, second = choice.operands
        return _axis(Tensor(first if holds(Tensor(flag)) else second, value.kind), name)
    return static(value, f"`{name}`")


def _matched(
    overload: Overload, args: Sequence[PyValue], keywords: Arguments, is_method: bool, name: str
) -> Arguments | None:
    """The arguments that were given, by the schema's names, or None if they do not fit."""
    formals = {formal.name: formal for formal in overload.formals}
    positional = [formal for formal in overload.formals if not formal.keyword_only]
    given: Arguments = {}
    if is_method and positional:
        own = formals.get("self", positional[0])
        positional.remove(own)
        given[own.name], *args = args
    if len(positional) == 1 and positional[0].type == "List[int]" and args and _is_size(args[0]):
        args = [args]  # as in `x.view(2, 3)`
    if len(args) > len(positional):
        return None
    given.update((formal.name, value) for formal, value in zip(positional, args))
    for key, value in keywords.items():
        if key not in formals:
            key = next((each for each in formals if key in _SYNONYMS.get(each, ())), key)
        if key not in formals or key in given:
            return None
        given[key] = value
    takes_numbers = name.rstrip("_") in _TAKE_NUMBERS
    for formal in overload.formals:
        if formal.name in given:
            if not _fits(formal, given[formal.name], takes_numbers):
                return None
        elif formal.required:
            return None
    return given


def bind(
    name: str,
    args: Sequence[PyValue],
    keywords: Arguments,
    is_method: bool,
    parameters: Sequence[str] | None,
) -> tuple[Overload, Arguments]:
    """The overload that fits, and its arguments for a rule with these `parameters`.

    A rule calls `self` and `input` `x`. Its first parameter may have any name.
    """
    for overload in private.overloads(name):
        given = _matched(overload, args, keywords, is_method, name)
        if given is not None:
            if parameters is None:
                return overload, given
            if (bound := _for_rule(overload, given, parameters)) is not None:
                return overload, bound
    listed = [item for each in args if isinstance(each, list | tuple) for item in each]
    if "index" not in name and any(item is None for item in listed):  # an index may be None
        raise TypeError(f"{name}(): expected a list of tensors or numbers, but got NoneType in it")
    shown = [*map(_shown, args), *(f"{key}={_shown(value)}" for key, value in keywords.items())]
    advice = "Check that it runs in PyTorch. If so, write it with other arguments."
    if any(isinstance(each, Tensor) and not is_tensor(each) and each.ndim for each in args):
        advice = "Convert the array with `torch.from_numpy`."
    raise Unsupported(
        f"`{name}({', '.join(shown)})` cannot be compiled with these arguments", advice
    )


def _for_rule(overload: Overload, given: Arguments, parameters: Sequence[str]) -> Arguments | None:
    """None if the rule would have to overlook an argument."""
    bound = {}
    for position, formal in enumerate(overload.formals):
        value = given.get(formal.name, formal.default)
        key = "x" if formal.name in ("self", "input") else formal.name
        key = f"{key}_" if f"{key}_" in parameters else key  # for Python's own words
        if key not in parameters and not position and parameters:
            key = parameters[0]
        if key in parameters:
            bound[key] = _converted(formal, value)
        elif formal.name == "device":
            expect_cpu(value)
        elif formal.name in given and not _is_neutral(formal, value, _WITHOUT_EFFECT):
            return None
    return bound


def _is_neutral(formal: Formal, value: PyValue, ignored: Collection[str]) -> bool:
    if formal.name in ignored or value is None or value is torch.strided:
        return True
    return not formal.required and not isinstance(value, Tensor) and value == formal.default


def _shown(value: PyValue) -> str:
    return str(value.value.type) if is_tensor(value) else repr(value)
