"""A graph as text, a node a line, with types, named sizes and source lines.

    graph(x: float32[x.0, 3]) {
      v0: float32[x.0, 3] = Mul(x, float32(2.0))  # model.py:4
      v1: int64[2, v1.1] = NonZero(v0)  # model.py:5
      return v1
    }

`x.0` is the size of axis 0 of `x`. `== x.0 - 1` after a scalar's type is what it is proven to be.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator

from ch2o.graph.ir import Graph, Node, Value
from ch2o.graph.sizes import Atom, Dim, Symbol

import numpy as np

_MOST_SHOWN = 8  # elements of a constant


def format_graph(graph: Graph) -> str:
    return "\n".join(Printer().graph(graph, "graph"))


class Printer:
    """It numbers the values without a name as it meets them."""

    def __init__(self) -> None:
        self.names: dict[Value, str] = {}
        self.numbers = itertools.count()

    def graph(self, graph: Graph, title: str) -> Iterator[str]:
        yield f"{title}({', '.join(map(self.definition, graph.inputs))}) {{"
        for node in graph.nodes:
            yield f"  {self.node(node)}"
            for name, inner in node.attributes.items():
                if isinstance(inner, Graph):
                    yield from (f"    {line}" for line in self.graph(inner, name))
        yield f"  return {', '.join(map(self.use, graph.outputs))}".rstrip()
        yield "}"

    def node(self, node: Node) -> str:
        results = ", ".join(map(self.definition, node.outputs))
        options = [
            f"{name}={_attribute(value)}"
            for name, value in node.attributes.items()
            if value is not None and not isinstance(value, Graph)
        ]
        call = f"{node.op}({', '.join([*map(self.use, node.inputs), *options])})"
        source = f"  # {node.location.user}" if node.location else ""
        return f"{results} = {call}{source}" if results else call + source

    def name(self, value: Value) -> str:
        if value not in self.names:
            self.names[value] = value.name or f"v{next(self.numbers)}"
        return self.names[value]

    def use(self, value: Value | None) -> str:
        if value is None:
            return "_"
        return self.name(value) if value.name or value.const is None else _array(value.const)

    def definition(self, value: Value) -> str:
        name = self.name(value)
        text = f"{name}: {'list of ' * value.sequence}{value.dtype}[{self.sizes(value.shape)}]"
        is_proven = value.symbolic is not None and not value.own_symbol(value.symbolic)
        return f"{text} == {self.size(value.symbolic)}" if is_proven else text

    def sizes(self, dims: Iterable[Dim | None]) -> str:
        return ", ".join(map(self.size, dims))

    def size(self, dim: Dim | None) -> str:
        if dim is None or isinstance(dim, int):
            return "?" if dim is None else str(dim)
        terms = []
        for monomial, coefficient in dim.terms.items():
            factors = sorted(self.atom(atom) for atom, power in monomial for _ in range(power))
            scale = [str(abs(coefficient))] if abs(coefficient) != 1 or not factors else []
            terms.append((coefficient < 0, not factors, "*".join(scale + factors)))
        text = "".join(f" {'+-'[negative]} {term}" for negative, _, term in sorted(terms))
        return text[3:] if text[1] == "+" else f"-{text[3:]}"

    def atom(self, atom: Atom) -> str:
        if isinstance(atom, Symbol):
            return self.name(atom.source) + ("" if atom.axis is None else f".{atom.axis}")
        operands = list(map(self.size, atom.operands))
        return f"{atom.op}({', '.join(operands if atom.op == 'div' else sorted(operands))})"


def _array(array: np.ndarray) -> str:
    if array.size > _MOST_SHOWN:
        return f"{array.dtype}{list(array.shape)}(...)"
    return f"{array.dtype}({array.tolist()})"


def _attribute(value: object) -> str:
    if isinstance(value, np.ndarray):
        return _array(value)
    if isinstance(value, type):
        return value.__name__
    return repr(value) if isinstance(value, str) else str(value)
