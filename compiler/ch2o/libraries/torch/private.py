"""The names that PyTorch does not promise to keep.

They are looked up softly, so that one that moves costs a refusal and not an import error.
"""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import operator
import sys
from collections.abc import Iterator

from ch2o.pyvalue import PyValue

import torch


def available(*paths: str, package: str = "torch") -> list[PyValue]:
    """Those of these dotted names that the installed release has."""
    found = []
    for path in paths:
        with contextlib.suppress(AttributeError, RuntimeError):
            found.append(operator.attrgetter(path)(sys.modules[package]))
    return found


TENSOR_BASE: type = torch.Tensor.__base__ or torch.Tensor  # it has the methods written in C++
_NAMESPACES = available("_C._VariableFunctions", "_C._nn", "_C._linalg", "_C._special", "_C._fft")
MODULE_HOOKS = ("_forward_hooks", "_forward_pre_hooks")
MODULE_TABLES = ("_parameters", "_buffers", "_modules")  # in the order that attributes are sought


def functions_named(name: str) -> list[PyValue]:
    """The C++ functions that Python offers for an operator."""
    return [getattr(each, name) for each in _NAMESPACES if hasattr(each, name)]


def function_names() -> Iterator[str]:
    return (name for each in _NAMESPACES for name in dir(each) if not name.startswith("__"))


def global_hooks() -> list[dict[int, PyValue]]:
    return available(*(f"nn.modules.module._global{name}" for name in MODULE_HOOKS))


@dataclasses.dataclass(frozen=True)
class Formal:
    """A parameter of an operator. `type` is as its schema spells it, such as "List[int]"."""

    name: str
    type: str
    optional: bool
    length: int  # how many times one int is repeated to fill a list, or 0
    keyword_only: bool
    required: bool
    default: PyValue


@dataclasses.dataclass(frozen=True)
class Overload:
    formals: tuple[Formal, ...]
    has_named_results: bool
    gives_tensors: bool
    is_repeatable: bool  # it writes to no argument, and its result depends on them alone


@functools.cache
def overloads(name: str) -> list[Overload]:
    """The signatures of an operator, without those that only add `out`."""
    found = []
    for packet in available(f"ops.{name}" if "." in name else f"ops.aten.{name}"):
        for each in (getattr(packet, overload) for overload in packet.overloads()):
            schema = each._schema
            if any(argument.is_out for argument in schema.arguments):
                continue
            is_random = torch.Tag.nondeterministic_seeded in each.tags
            found.append(
                Overload(
                    tuple(map(_formal, schema.arguments)),
                    any(result.name for result in schema.returns),
                    bool(schema.returns) and all("Tensor" in str(r.type) for r in schema.returns),
                    not (schema.is_mutable or is_random or "empty" in name),
                )
            )
    return found


def _formal(argument: PyValue) -> Formal:
    spelt = str(argument.real_type).replace("SymInt", "int")
    optional = spelt.startswith("Optional[")
    return Formal(
        argument.name,
        spelt[len("Optional[") : -1] if optional else spelt,
        optional,
        argument.N or 0,
        argument.kwarg_only,
        not argument.has_default_value(),
        argument.default_value,
    )
