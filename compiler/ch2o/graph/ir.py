"""Values, nodes and graphs.

A node is an ONNX operator in its opset 18 form, on any dtype, or one of three of our own that
export lowers:

- `Check(failed)` fails the run if the bool scalar is true. It has no output and is never dead.
- `Checked(value, failed)` is `value`, or a failure. It is dropped if its result is unused.
- `StopGradient(value)` is `value`.

The last pass adds a few layers of later opsets, which `backend/legalize/layers.py` may spell out.
Until `backend/complexes.py` has run, there are also `Complex(real, imag)`, `Real` and `Imag`.

Both checks have the attributes `error`, an exception class, and `message`. Subgraphs use outer
values directly. Constants and parameters belong to no graph.
"""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

from ch2o.errors import Location
from ch2o.graph.sizes import Dim, Size, Symbol

import numpy as np

BOOL, INT64 = np.dtype(bool), np.dtype(np.int64)
FLOAT32, FLOAT64 = np.dtype(np.float32), np.dtype(np.float64)
COMPLEX64, COMPLEX128 = np.dtype(np.complex64), np.dtype(np.complex128)


class Type(NamedTuple):
    """None is an unknown size. In a sequence, `shape` is what holds for every element."""

    dtype: np.dtype
    shape: tuple[Dim | None, ...]
    sequence: bool = False

    def join(self, other: Type) -> Type:
        """What holds for the values of both types, which have one dtype and rank."""
        pairs = zip(self.shape, other.shape, strict=True)
        return self._replace(shape=tuple(a if a == b else None for a, b in pairs))

    def fixed_sizes_only(self) -> Type:
        return self._replace(shape=tuple(d if isinstance(d, int) else None for d in self.shape))

    def __str__(self) -> str:
        sizes = ", ".join(str(dim) if isinstance(dim, int) else "?" for dim in self.shape)
        return f"{'list of ' * self.sequence}{self.dtype}[{sizes}]"


class Value:
    """A tensor or a sequence. Each unknown size of a tensor gets a symbol of its own."""

    __slots__ = ("const", "dtype", "name", "node", "sequence", "shape", "symbolic", "weights")

    def __init__(self, of: Type, node: Node | None = None, name: str | None = None) -> None:
        self.dtype, self.sequence = of.dtype, of.sequence
        self.shape: tuple[Any, ...] = of.shape
        if not of.sequence and None in of.shape:
            self.shape = tuple(
                Size.of(Symbol(self, axis)) if dim is None else dim
                for axis, dim in enumerate(of.shape)
            )
        self.node, self.name = node, name
        self.const: np.ndarray | None = None
        self.weights: np.ndarray | None = None  # a parameter's contents, which are never folded
        self.symbolic: Size | None = None  # what an int64 scalar is proven to equal

    @property
    def type(self) -> Type:
        return Type(self.dtype, self.shape, self.sequence)

    @property
    def stored(self) -> np.ndarray | None:
        """The contents, if this is a constant or a parameter."""
        return self.weights if self.const is None else self.const

    def as_size(self) -> Dim:
        """What an integer scalar is proven to equal: at the least, a symbol of its own."""
        if self.const is not None:
            return int(self.const)
        if self.symbolic is None:
            self.symbolic = Size.of(Symbol(self, None, (-math.inf, math.inf)))
        return self.symbolic

    def own_symbol(self, dim: Dim | None) -> Symbol | None:
        """The symbol that a size is, if it is named after this value."""
        atom = dim.atom if isinstance(dim, Size) else None
        return atom if isinstance(atom, Symbol) and atom.source is self else None

    def made_by(self, op: str) -> Node | None:
        return self.node if self.node is not None and self.node.op == op else None

    def __repr__(self) -> str:
        return f"<{self.name or (self.node.op if self.node else 'value')}: {self.type}>"


@dataclasses.dataclass(slots=True, eq=False, repr=False)
class Node:
    op: str
    inputs: list[Any]  # of Value, with None for an omitted operand
    attributes: dict[str, Any]
    location: Location | None
    outputs: list[Value] = dataclasses.field(default_factory=list)

    @property
    def operands(self) -> list[Value]:
        """Its inputs, without the omitted ones."""
        return [value for value in self.inputs if value is not None]

    @property
    def subgraphs(self) -> list[Graph]:
        if not self.attributes:  # as for most nodes, and every walk asks
            return []
        return [each for each in self.attributes.values() if type(each) is Graph]

    def reads(self) -> Iterator[Value]:
        """Its operands, and the outer values that its subgraphs use."""
        yield from self.operands
        for graph in self.subgraphs:
            yield from graph.captures()

    def contains(self, *ops: str) -> bool:
        return self.op in ops or any(n.op in ops for g in self.subgraphs for n in g.walk())


@dataclasses.dataclass(slots=True, eq=False, repr=False)
class Graph:
    inputs: list[Value] = dataclasses.field(default_factory=list)
    nodes: list[Node] = dataclasses.field(default_factory=list)
    outputs: list[Value] = dataclasses.field(default_factory=list)

    def walk(self) -> Iterator[Node]:
        """Every node in order, each before those of its subgraphs."""
        for node in self.nodes:
            yield node
            for graph in node.subgraphs:
                yield from graph.walk()

    def __str__(self) -> str:
        from ch2o.graph.printing import format_graph

        return format_graph(self)

    def captures(self) -> list[Value]:
        """The values that it uses and does not define, constants and parameters included."""
        defined = {*self.inputs, *(value for node in self.nodes for value in node.outputs)}
        used = [*(value for node in self.nodes for value in node.reads()), *self.outputs]
        return [value for value in dict.fromkeys(used) if value not in defined]
