"""Tells which values are large weights, and keeps one rounded copy of each."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Hashable

from ch2o.backend.packing import Contents, sources
from ch2o.backend.quantize.rounding import Rounded
from ch2o.graph.ir import Graph, Type, Value
from ch2o.graph.operators import RECURRENT
from ch2o.tensor import Tensor

import numpy as np

_LARGE = 4096  # elements
_SHORTEST_ROW = 16  # elements; shorter rows would save little beside their scales


def parameter(array: np.ndarray, name: str | None) -> Tensor:
    """An initializer. Nothing that is computed from it is folded into the file."""
    value = Value(Type(array.dtype, array.shape), name=name)
    value.weights = array
    return Tensor(value)


@dataclasses.dataclass(frozen=True)
class Stored:
    """A rounded array, whose integers have the name of the weight."""

    rounded: Rounded
    name: str

    @property
    def integers(self) -> Tensor:
        return parameter(self.rounded.integers, self.name)

    def part(self, role: str, array: np.ndarray) -> Tensor:
        """Export stores once the parameters that are the same memory."""
        return parameter(array, f"{self.name}.{role}")


class Weights:
    def __init__(self, graph: Graph) -> None:
        own = [value for value in graph.captures() if value.weights is not None]
        packed = [x for n in graph.walk() if n.op in RECURRENT for x in n.inputs[1:3]]
        self._large = {x for x in own + packed if x.stored is not None and is_large(x.stored)}
        self._contents = Contents()
        self._copies: dict[Hashable, list[tuple[np.ndarray, Stored]]] = {}
        self._names: set[str] = set()

    def __bool__(self) -> bool:
        """Whether any has been rounded."""
        return bool(self._copies)

    def contents(self, value: Value) -> np.ndarray | None:
        """If it is a large weight, or is made from one by transposing, joining and the like."""
        array = self._contents[value]
        if array is None or self._large.isdisjoint(sources(value)) or not is_large(array):
            return None
        return array

    def find(self, array: np.ndarray) -> Stored | None:
        alike = self._copies.get(_key(array), [])
        return next((copy for other, copy in alike if np.array_equal(array, other)), None)

    def store(
        self, value: Value, array: np.ndarray, rounding: Callable[[np.ndarray], Rounded]
    ) -> Stored:
        """The copy of an array that is made from `value`. Tied weights share the first one."""
        if (copy := self.find(array)) is None:
            copy = Stored(rounding(array), self._unique(self.name_of(value)))
            self._copies.setdefault(_key(array), []).append((array, copy))
        return copy

    def name_of(self, value: Value) -> str:
        return next(each for each in sources(value) if each in self._large).name or "weight"

    def _unique(self, whole: str) -> str:
        """The parts of one weight, such as a layer's two directions, are numbered."""
        names = [whole, *(f"{whole}.{i + 1}" for i in range(len(self._names)))]
        self._names.add(name := next(each for each in names if each not in self._names))
        return name


def is_large(array: np.ndarray) -> bool:
    if array.dtype.kind != "f" or array.ndim < 2 or array.size < _LARGE:
        return False
    return array[0].size >= _SHORTEST_ROW and bool(np.isfinite(array).all())


def _key(array: np.ndarray) -> Hashable:
    return array.shape, array.flat[:_SHORTEST_ROW].astype(float).tobytes()
