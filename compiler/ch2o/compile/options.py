"""The options of a compilation, checked."""

from __future__ import annotations

import dataclasses
import numbers
from collections.abc import Collection, Mapping, Sequence

from ch2o.backend.legalize import OPSETS
from ch2o.errors import CompileError
from ch2o.pyvalue import PyValue
from ch2o_runtime.signature import Compilation

import numpy as np

TARGETS = "default", "portable"

DynamicAxes = Mapping[int, str | None] | Sequence[int]


@dataclasses.dataclass(frozen=True)
class Options:
    dynamic_axes: Mapping[str, DynamicAxes] | None = None
    fixed: Collection[str] = ()
    input_names: Sequence[str] | None = None
    output_names: Sequence[str] | None = None
    opset: int = 18
    overrides: Mapping[PyValue, PyValue] | None = None
    train: bool = False
    optimize: bool = True
    target: str = "default"
    quantize: str | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.opset, numbers.Real) or self.opset not in OPSETS:
            raise CompileError(
                f"opset must be from {min(OPSETS)} to {max(OPSETS)}, not {self.opset!r}"
            )
        object.__setattr__(self, "opset", int(self.opset))  # it may be 18.0
        if not isinstance(self.target, str) or self.target not in TARGETS:
            raise CompileError(f"target must be one of {TARGETS}, not {self.target!r}")
        if self.quantize is not None and not (
            isinstance(self.quantize, str) and self.quantize == "int8"
        ):
            raise CompileError(f"quantize must be 'int8' or None, not {self.quantize!r}")
        for option in ("train", "optimize"):
            if not isinstance(flag := getattr(self, option), int | np.bool_):
                raise CompileError(f"{option} must be True or False, not {flag!r}")
        for option in ("fixed", "input_names", "output_names"):
            names = () if getattr(self, option) is None else getattr(self, option)
            is_list = isinstance(names, Collection) and not isinstance(names, str)
            if not is_list or not all(isinstance(name, str) and name for name in names):
                raise CompileError(f"{option} must be a list of names, not {names!r}")
        names = [*(self.input_names or ()), *(self.output_names or ())]
        if repeated := [name for name in names if names.count(name) > 1]:
            raise CompileError(f"the name {repeated[0]!r} is given to two inputs or outputs")
        for option in ("dynamic_axes", "overrides"):
            if not isinstance(getattr(self, option) or {}, Mapping):
                raise CompileError(f"{option} must be a dict, not {getattr(self, option)!r}")
        for pair in (self.overrides or {}).items():
            if not all(map(callable, pair)):
                raise CompileError(f"overrides must map functions to functions, not {pair!r}")

    def recorded(self) -> Compilation:
        """Those that decide what the graph takes and gives, apart from the overrides."""
        axes = {
            name: each if isinstance(each, Mapping) else dict.fromkeys(each)
            for name, each in (self.dynamic_axes or {}).items()
        }
        return {
            "dynamic_axes": {k: [(int(i), n) for i, n in v.items()] for k, v in axes.items()},
            "fixed": sorted(self.fixed or ()),
            "input_names": None if self.input_names is None else list(self.input_names),
            "opset": self.opset,
            "optimize": bool(self.optimize),
            "target": self.target,
        }


def unique(wanted: str, taken: set[str]) -> str:
    while wanted in taken:
        wanted += "_"
    taken.add(wanted)
    return wanted
