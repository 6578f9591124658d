"""What a model remembers between calls."""

from __future__ import annotations

import copy
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from ch2o_runtime.arguments import Feed, PyValue, converter
from ch2o_runtime.errors import Error
from ch2o_runtime.signature import Signature, decode, leaves, plain_spec

import numpy as np

if TYPE_CHECKING:
    import onnxruntime


class StateLayout:
    """Where each state enters and leaves the graph. The values are feeds, and never changed."""

    def __init__(
        self,
        signature: Signature,
        inputs: Sequence[onnxruntime.NodeArg],
        positions: Mapping[str, int],
        file: Path | None,
    ):
        entries = signature["state"]
        self.initial: Feed = {entry["input"]: decode(entry["initial"], file) for entry in entries}
        self._inputs = {entry["name"]: entry["input"] for entry in entries}
        self._specs = {value.name: plain_spec(value) for value in inputs}
        self._specs |= {entry["name"]: entry for entry in signature.get("lists", [])}
        self._outputs = [(entry["input"], positions[entry["output"]]) for entry in entries]
        returned = {leaf["name"] for leaf in leaves(signature["result"])}
        self._also_returned = [entry["input"] for entry in entries if entry["output"] in returned]

    def after(self, outputs: Sequence[PyValue]) -> Feed:
        values = {name: outputs[position] for name, position in self._outputs}
        for name in self._also_returned:  # the caller may write into a result
            values[name] = copy.deepcopy(values[name])
        return values

    def by_name(self, values: Feed) -> dict[str, PyValue]:
        return {name: copy.deepcopy(values[source]) for name, source in self._inputs.items()}

    def checked(self, states: Mapping[str, PyValue]) -> Feed:
        if not isinstance(states, Mapping):
            raise Error(f"states must be a dict by name, not {type(states).__name__}")
        values = {}
        for name, value in states.items():
            if name not in self._inputs:
                raise Error(f"unknown state {name!r}: the model has {list(self._inputs)}")
            source = self._inputs[name]
            spec, initial = self._specs[source], self.initial[source]
            if spec["kind"] == "tensor" and initial.ndim == 0:
                spec = {**spec, "shape": []}
                if type(value) in (bool, int, float) and np.can_cast(
                    type(value), initial.dtype, "same_kind"
                ):
                    value = _scalar(name, value, initial.dtype)
            values[source] = copy.deepcopy(converter(spec, f"state {name!r}")(value))
        return values


def _scalar(name: str, number: float, dtype: np.dtype) -> np.ndarray:
    if dtype.kind in "iu" and not np.iinfo(dtype).min <= number <= np.iinfo(dtype).max:
        raise Error(f"state {name!r} has dtype {dtype}, which cannot hold {number}")
    return np.array(number, dtype)
