"""Matches example inputs to the parameters of a model."""

from __future__ import annotations

import dataclasses
import inspect
import os
from collections.abc import Mapping, Sequence

from ch2o.compile.options import unique
from ch2o.errors import CompileError
from ch2o.framework import FRAMEWORKS, frameworks_of
from ch2o.pyvalue import PyValue

Examples = Sequence[PyValue] | Mapping[str, PyValue]
_Parameter = inspect.Parameter
_ANYTHING = inspect.Signature(
    [_Parameter("input", _Parameter.VAR_POSITIONAL), _Parameter("inputs", _Parameter.VAR_KEYWORD)]
)


@dataclasses.dataclass(frozen=True)
class Argument:
    name: str
    example: PyValue
    passed: str  # "position", "keyword" or "default"
    keyword_only: bool = False
    starred: bool = False  # one of `*args`, so its name is ours to choose
    option_of: str | None = None  # for one of `**kwargs`, the file and line of the function


def entry_point(model: PyValue) -> PyValue:
    """The function or method whose parameters the model takes."""
    if not callable(model):
        raise CompileError(f"the model must be a link or a function, not a {type(model).__name__}")
    if isinstance(model, type):
        raise CompileError(f"{model.__name__} is a class: compile an instance of it")
    function = getattr(model, "__func__", None)
    owner, method = (model.__self__, function) if function else (model, type(model).__call__)
    entries = (framework.entry_point(owner, method) for framework in FRAMEWORKS)
    return next((entry for entry in entries if entry is not None), model)


def bind(model: PyValue, inputs: Examples) -> list[Argument]:
    """The arguments in the order of the parameters, with the defaults that were left out."""
    if not isinstance(inputs, list | tuple | Mapping):
        raise CompileError(
            "inputs must be a list or tuple of the arguments, or a dict of them by name, "
            f"not a {type(inputs).__name__}: for one argument, write [x]"
        )
    signature = signature_of(model)
    by_name = isinstance(inputs, Mapping)
    try:
        bound = signature.bind(**inputs) if isinstance(inputs, Mapping) else signature.bind(*inputs)
    except TypeError as error:
        offered = f"({', '.join(map(str, inputs))})" if by_name else f"({len(inputs)} by position)"
        raise CompileError(
            f"the inputs {offered} do not fit the parameters {signature}: {error}"
        ) from None

    arguments, taken = [], set(signature.parameters)
    for name, parameter in signature.parameters.items():
        given = bound.arguments.get(name, parameter.default)
        keyword_only = parameter.kind is _Parameter.KEYWORD_ONLY
        if parameter.kind is _Parameter.VAR_POSITIONAL:
            items = bound.arguments.get(name, ())
            for i, item in enumerate(items):
                label = name if len(items) == 1 else unique(f"{name}_{i}", taken)
                arguments.append(Argument(label, item, "position", starred=True))
        elif parameter.kind is _Parameter.VAR_KEYWORD:
            extra, at = bound.arguments.get(name, {}), _taker_of_options(model)
            arguments += [Argument(k, v, "keyword", True, option_of=at) for k, v in extra.items()]
        elif name in bound.arguments:
            arguments.append(
                Argument(name, given, "keyword" if by_name else "position", keyword_only)
            )
        else:
            arguments.append(Argument(name, given, "default", keyword_only))
    return arguments


def _taker_of_options(model: PyValue) -> str | None:
    code = getattr(inspect.unwrap(entry_point(model)), "__code__", None)
    if code is None or not any(each.pins_options for each in frameworks_of(model)):
        return None
    return f"{os.path.basename(code.co_filename)}:{code.co_firstlineno}"


def signature_of(model: PyValue) -> inspect.Signature:
    """A decorator's own parameters count, unless it only passes `*args` on."""
    function = entry_point(model)
    try:
        outer = inspect.signature(function, follow_wrapped=False)
        passes_on = any(p.kind is _Parameter.VAR_POSITIONAL for p in outer.parameters.values())
        return inspect.signature(function) if passes_on else outer
    except (TypeError, ValueError):
        return _ANYTHING
