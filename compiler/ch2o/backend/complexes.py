"""Turns each complex value into a real and an imaginary one, as onnxruntime has no complex types.

A node that is linear, or only moves elements, stays for the real part and gets a twin for the
imaginary one. So does each result of an `If` and each variable of a `Loop`. The rest have formulas:

    w = Slice(z, ...)          w = Slice(z, ...);  w' = Slice(z', ...)
    p = Mul(w, c)              p = w * c - w' * c';  p' = w * c' + w' * c

It runs before autodiff and the optimiser, which therefore see only real numbers.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from ch2o.errors import Unsupported
from ch2o.graph.control import Carried, Loop, Scan
from ch2o.graph.ir import BOOL, Graph, Node, Value
from ch2o.graph.rewriting import Walk, defined_in
from ch2o.tensor import Tensor, ops
from ch2o.tensor.complexes import hypot, part_dtype
from ch2o.tensor.elementary import arctan2, exp, log, sqrt

import numpy as np

_PART_BY_PART = frozenset(
    """Add Checked Compress Concat ConcatFromSequence ConstantOfShape CumSum Expand Gather
    GatherElements GatherND Identity Neg Pad ReduceMean ReduceSum Reshape ReverseSequence
    ScatterElements ScatterND SequenceAt SequenceConstruct SequenceEmpty SequenceErase
    SequenceInsert Slice Split SplitToSequence Squeeze StopGradient Sub Tile Transpose Trilu
    Unsqueeze Where""".split()
)
_OF_SHAPES = frozenset({"SequenceLength", "Shape", "Size"})
_MOST_SQUARINGS = 100  # NumPy too multiplies for a whole exponent below this


class Pair(NamedTuple):
    real: Tensor
    imag: Tensor
    is_real: bool = False  # whether `imag` is known to be zero


def _product(a: Pair, b: Pair) -> Pair:
    """A zero part is multiplied too, as its sign picks the side of a later `sqrt` or `angle`."""
    return Pair(a.real * b.real - a.imag * b.imag, a.real * b.imag + a.imag * b.real)


def _matrix_product(a: Pair, b: Pair) -> Pair:
    if a.is_real:
        return Pair(a.real @ b.real, a.real @ b.imag)
    if b.is_real:
        return Pair(a.real @ b.real, a.imag @ b.real)
    return Pair(a.real @ b.real - a.imag @ b.imag, a.real @ b.imag + a.imag @ b.real)


def _quotient(a: Pair, b: Pair) -> Pair:
    if b.is_real:
        return Pair(a.real / b.real, a.imag / b.real)
    size = hypot(b.real, b.imag)
    unit = Pair(ops.where(size == 0, 1, b.real / size), ops.where(size == 0, 0, -b.imag / size))
    turned = _product(a, unit)
    return Pair(turned.real / size, turned.imag / size)


def _one(like: Pair) -> Pair:
    return Pair(ops.full_like(like.real, 1), ops.full_like(like.real, 0), True)


def _exp(z: Pair) -> Pair:
    size = exp(z.real)
    imag = ops.where(z.imag == 0, z.imag, size * ops.unary("Sin", z.imag))
    return Pair(size * ops.unary("Cos", z.imag), imag)


def _log(z: Pair) -> Pair:
    return Pair(log(hypot(z.real, z.imag)), arctan2(z.imag, z.real))


def _sqrt(z: Pair) -> Pair:
    """The larger part comes from a sum, and the other from it, so that nothing cancels."""
    large = sqrt(hypot(z.real, z.imag) * 0.5 + abs(z.real) * 0.5)
    small = ops.where(large == 0, 0, abs(z.imag) / (2 * large))
    sign = 1 - 2 * ops.cast(z.imag + 1 / z.imag < 0, large.dtype)
    return Pair(ops.where(z.real < 0, small, large), ops.where(z.real < 0, large, small) * sign)


def _power(z: Pair, exponent: Pair) -> Pair:
    known = exponent.real.const
    if known is not None and not known.ndim and exponent.is_real:
        if known == np.floor(known) and abs(known) < _MOST_SQUARINGS:
            y = z if known else _one(z)
            for bit in bin(abs(int(known)))[3:]:
                y = _product(_product(y, y), z) if bit == "1" else _product(y, y)
            return _quotient(_one(z), y) if known < 0 else y
    y = _exp(_product(_log(z), exponent))
    is_one = (exponent.real == 0) & (exponent.imag == 0)
    is_zero = (z.real == 0) & (z.imag == 0) & (exponent.real > 0)
    real = ops.where(is_one, 1, ops.where(is_zero, 0, y.real))
    return Pair(real, ops.where(is_one | is_zero, 0, y.imag))


def _wave(own: str, other: str, sign: int) -> Callable[[Pair], Pair]:
    return lambda z: Pair(
        ops.unary(own, z.real) * ops.unary("Cosh", z.imag),
        ops.unary(other, z.real) * ops.unary("Sinh", z.imag) * sign,
    )


_FORMULAS: dict[str, Callable[..., Pair | Tensor]] = {
    "Cos": _wave("Cos", "Sin", -1),
    "Div": _quotient,
    "Equal": lambda a, b: (a.real == b.real) & (a.imag == b.imag),
    "Exp": _exp,
    "Imag": lambda z: z.imag,
    "Log": _log,
    "MatMul": _matrix_product,
    "Mul": _product,
    "Pow": _power,
    "Real": lambda z: z.real,
    "Reciprocal": lambda z: _quotient(_one(z), z),
    "Sin": _wave("Sin", "Cos", 1),
    "Sqrt": _sqrt,
}


def _is_complex(value: Value | None) -> bool:
    return value is not None and value.dtype.kind == "c"


def _is_linear(node: Node) -> bool:
    return node.op in _PART_BY_PART and node.attributes.get("reduction") in (None, "add")


def lower_complex(graph: Graph) -> None:
    for value in (*graph.outputs, *graph.inputs):
        if _is_complex(value):
            raise _refusal(
                "a result or a state of a graph cannot be complex",
                "Use its `.real` and `.imag`, or its `abs`.",
                value.node,
            )
    read = (value for node in graph.walk() for value in node.inputs)
    if any(map(_is_complex, defined_in(graph))) or any(map(_is_complex, read)):
        lowering = _Lowering()
        lowering.run(graph)
        graph.outputs = list(map(lowering.real, graph.outputs))


def _refusal(cause: str, way_out: str, node: Node | None) -> Unsupported:
    return Unsupported(cause, way_out, node.location if node else None)


class _Lowering(Walk):
    def __init__(self) -> None:
        super().__init__(self._lower)
        self.imag: dict[Value, Value] = {}  # by the complex value, or by itself as the real part
        self.zeros: set[Value] = set()

    def resolve(self, value: Value) -> Value:
        """Operands stay until their user is lowered, as `z` and `z.real` become one value."""
        if _is_complex(value) and value.stored is not None and value not in self.imag:
            self._split(value, value.stored)
        return value

    def _split(self, value: Value, array: np.ndarray) -> None:
        parts = []
        for suffix, part in ("real", np.array(array.real)), ("imag", np.array(array.imag)):
            name = value.name and f"{value.name}.{suffix}"
            if value.const is not None:
                parts.append(self.builder.constant(part, name))
            elif self.builder.differentiable:
                raise _refusal("a complex parameter cannot be trained", "Keep it as two.", None)
            else:
                parts.append(Value(value.type._replace(dtype=part.dtype), name=name))
                parts[-1].weights = part
        self.replaced[value], self.imag[value] = parts
        if not array.imag.any():
            self.zeros.add(parts[1])

    def real(self, value: Value) -> Value:
        return self.replaced.get(value, value)

    def _pair(self, value: Value) -> Pair:
        imag = self.imag[value]
        return Pair(Tensor(self.real(value)), Tensor(imag), imag in self.zeros)

    def _twin(self, value: Value, node: Node | None = None) -> Value:
        """Make a value its own real part, and give a new one for the imaginary part."""
        value.dtype = part_dtype(value.dtype)
        self.imag[value] = Value(value.type, node or value.node)
        return self.imag[value]

    def enter(self, graph: Graph, owner: Node | None) -> None:
        super().enter(graph, owner)
        for value in filter(_is_complex, graph.inputs):
            self._twin(value)
            # A loop variable's unknown sizes are named after itself.
            shape = tuple(None if value.own_symbol(dim) else dim for dim in value.shape)
            self.imag[value] = Value(value.type._replace(shape=shape))

    def _lower(self, node: Node) -> Sequence[Value] | None:
        is_concerned = any(x in self.imag for x in node.inputs) or any(
            map(_is_complex, node.outputs)
        )
        if node.op == "If":
            self._lower_if(node)
        elif node.op == "Loop":
            self._lower_loop(Loop(node))
        elif is_concerned and _is_linear(node):
            self._lower_linear(node)
            return node.outputs
        elif is_concerned and node.op not in _OF_SHAPES:
            result = self._computed(node)
            if isinstance(result, Tensor):
                return [result.value]
            self.imag[node.outputs[0]] = result.imag.value
            self.zeros.update([result.imag.value] * result.is_real)
            return [result.real.value]
        for graph in node.subgraphs:
            graph.outputs = list(map(self.real, graph.outputs))
        node.inputs = [value and self.real(value) for value in node.inputs]
        return None

    def _computed(self, node: Node) -> Pair | Tensor:
        if node.op == "Complex":
            return Pair(Tensor(self.real(node.inputs[0])), Tensor(self.real(node.inputs[1])))
        if node.op == "Cast" and _is_complex(node.outputs[0]):
            source, dtype = node.inputs[0], part_dtype(node.outputs[0].dtype)
            if source in self.imag:
                z = self._pair(source)
                return Pair(ops.cast(z.real, dtype), ops.cast(z.imag, dtype), z.is_real)
            real = ops.cast(Tensor(self.real(source)), dtype)
            return Pair(real, ops.full_like(real, 0), True)
        if node.op == "Cast" and node.outputs[0].dtype == BOOL:
            z = self._pair(node.inputs[0])
            return (z.real != 0) | (z.imag != 0)
        if node.op not in _FORMULAS:
            cause = f"this needs the operator {node.op}, which has no form for complex numbers"
            raise _refusal(cause, "Compute it from `.real` and `.imag`.", node)
        return _FORMULAS[node.op](*map(self._pair, node.inputs))

    def _lower_linear(self, node: Node) -> None:
        inputs = [value and self.imag.get(value, self.real(value)) for value in node.inputs]
        twin = Node(node.op, inputs, dict(node.attributes), node.location)
        if node.op == "ConstantOfShape":
            fill = node.attributes["value"]
            node.attributes["value"], twin.attributes["value"] = fill.real.copy(), fill.imag.copy()
        elif node.op == "SequenceEmpty":
            node.attributes["dtype"] = twin.attributes["dtype"] = part_dtype(node.outputs[0].dtype)
        twin.outputs = [self._twin(value, twin) for value in node.outputs]
        node.inputs = [value and self.real(value) for value in node.inputs]
        self.builder.scope.graph.nodes += [node, twin]

    def _lower_if(self, node: Node) -> None:
        places = [i for i, value in enumerate(node.outputs) if _is_complex(value)]
        for branch in node.subgraphs:
            branch.outputs += [self.imag[branch.outputs[i]] for i in places]
        node.outputs = node.outputs + [self._twin(node.outputs[i]) for i in places]

    def _lower_loop(self, loop: Loop) -> None:
        imag = self.imag.__getitem__
        carried = [
            Carried(imag(start), imag(top), imag(end), self._twin(final))
            for start, top, end, final in loop.carried
            if _is_complex(final)
        ]
        scans = [Scan(imag(item), self._twin(y)) for item, y in loop.scans if _is_complex(y)]
        loop.set_parts(loop.carried + carried, loop.scans + scans)
