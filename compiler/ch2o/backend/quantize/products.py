"""Multiplies by a rounded matrix in integers.

    y = x @ W.T    becomes    z = (x * spread) @ rotation
                              step = max(abs(z)) / 127, for each row
                              y = MatMulInteger(round(z / step), integers.T)
                              y = y * scale * step + x @ mean

Each row of `x` has a scale of its own, so an example's result does not depend on its batch. With
one scale for all, as `DynamicQuantizeLinear` has, a language model's first token would set it.
A `DequantizeLinear` before a float product is as accurate, but is slower than float from 3 rows on.
"""

from __future__ import annotations

from ch2o.backend.quantize.rounding import LARGEST, round_factor
from ch2o.backend.quantize.weights import Stored, Weights
from ch2o.graph import sizes
from ch2o.graph.builder import Table, current
from ch2o.graph.control import nodes_in_loops
from ch2o.graph.ir import FLOAT32, Graph, Node, Type, Value
from ch2o.graph.operators import stretches
from ch2o.tensor import Tensor, ops
from ch2o.tensor.core import node as emit
from ch2o.tensor.linalg import transposed

import numpy as np

# With fewer weights, a float product of one row takes less time than rounding that row does.
# Outside a loop, that loss comes once, and products tend to have many rows.
_LEAST_WEIGHTS, _LEAST_IN_A_LOOP = 2**16, 2**17
_LEAST_SIDE = 64
_LONGEST = 2**31 // LARGEST**2  # terms whose sum fits in an int32
_ZERO = np.uint8(128)  # the fast kernels take unsigned bytes on the left
_ROTATIONS = Table[bytes, Value]()


def is_worth_integers(factor: np.ndarray) -> bool:
    return factor.ndim == 2 and factor.size >= _LEAST_WEIGHTS and min(factor.shape) >= _LEAST_SIDE


class Products:
    """The rule for `MatMul` and `Gemm`."""

    def __init__(self, graph: Graph, weights: Weights) -> None:
        self._looped = nodes_in_loops(graph)
        self._weights = weights
        self._columns: dict[tuple[Graph, str], Value] = {}

    def __call__(self, node: Node) -> list[Value] | None:
        if node.op not in ("Gemm", "MatMul") or node.outputs[0].dtype != FLOAT32:
            return None
        a, b, *terms = node.operands
        options = node.attributes
        turn_a, turn_b = bool(options.get("transA")), bool(options.get("transB"))
        if copy := self._factor(node, b, turned=not turn_b):
            y = self._product(_turned(Tensor(a), turn_a), copy)
        elif copy := self._factor(node, a, turned=turn_a):
            y = _turned(self._product(_turned(Tensor(b), not turn_b), copy))
        else:
            return None
        y = _times(y, options.get("alpha"))
        for term in terms:
            y = _plus(y, _times(Tensor(term), options.get("beta")))
        return [y.value]

    def _factor(self, node: Node, value: Value, turned: bool) -> Stored | None:
        """With a row for each of its results."""
        if (array := self._weights.contents(value)) is None or not is_worth_integers(array):
            return None
        if array.size < _LEAST_IN_A_LOOP and node in self._looped:
            return None
        rows = array.T if turned else array
        return self._weights.store(value, rows, round_factor) if len(rows.T) <= _LONGEST else None

    def _product(self, x: Tensor, copy: Stored) -> Tensor:
        rounded = copy.rounded
        results, width = rounded.integers.shape
        if x.dims[-1] != width:  # this fails on another width, even without rows
            whole = ops.int_vector([width])
            x = emit("Split", [x, whole], Type(FLOAT32, (*x.dims[:-1], width)), axis=-1)
        even = x if rounded.spread is None else x * copy.part("spread", rounded.spread)
        integers, peak = _round(rotate(even, rounded.rotation))
        whole_numbers = Type(np.dtype(np.int32), (*x.dims[:-1], results))
        sums = emit("MatMulInteger", [integers, self._transposed(copy), _ZERO], whole_numbers)
        y = ops.cast(sums, FLOAT32) * (copy.part("scale", rounded.scale.ravel()) / LARGEST) * peak
        if rounded.mean is None:
            return y
        return y + ops.reduce("Sum", x * copy.part("mean", rounded.mean), -1, True)

    def _transposed(self, copy: Stored) -> Value:
        """By a node of the graph that reads it, which onnxruntime folds on loading.

        It lays a weight out for its kernels beforehand only if that is at most one graph up.
        """
        graph, rows = current().scope.graph, copy.integers.value
        if (graph, copy.name) not in self._columns:
            node = Node("Transpose", [rows], {"perm": [1, 0]}, current().location)
            node.outputs = [Value(Type(rows.dtype, rows.shape[::-1]), node)]
            graph.nodes.append(node)
            self._columns[graph, copy.name] = node.outputs[0]
        return self._columns[graph, copy.name]


def rotate(x: Tensor, rotation: np.ndarray | None) -> Tensor:
    """Each block of its last axis."""
    if rotation is None or len(rotation) == 1:
        return x

    def reshaped(y: Tensor, *last: int) -> Tensor:
        shape = ops.int_vector([0] * (x.ndim - 1) + list(last))  # 0 keeps a size
        return emit("Reshape", [y, shape], Type(x.dtype, (*x.dims[:-1], *last)))

    width = x.value.shape[-1]
    blocks = reshaped(x, width // len(rotation), len(rotation))
    return reshaped(emit("MatMul", [blocks, _shared(rotation)], blocks.value.type), width)


def _shared(rotation: np.ndarray) -> Value:
    """One value for equal matrices, so that products with one input round it once."""
    key = rotation.tobytes()
    if (value := _ROTATIONS.get(key)) is None:
        with current().outside(0):
            value = _ROTATIONS[key] = current().constant(rotation)
    return value


def _round(x: Tensor) -> tuple[Tensor, Tensor]:
    """Bytes, and the magnitude that 127 steps stand for in each row."""
    # `ReduceMax` skips NaN. The mean does not, and is otherwise no larger.
    operands, column = [abs(x), ops.int_vector([x.ndim - 1])], Type(FLOAT32, (*x.dims[:-1], 1))
    bounds = [emit(op, operands, column, keepdims=1) for op in ("ReduceMax", "ReduceMean")]
    peak = emit("Max", [*bounds, np.finfo(FLOAT32).tiny], column)
    step = np.float32(1 / LARGEST)
    return emit("QuantizeLinear", [x / peak, step, _ZERO], Type(_ZERO.dtype, x.dims)), peak


def _turned(x: Tensor, really: bool = True) -> Tensor:
    return transposed(x) if really and x.ndim > 1 else x


def _plus(y: Tensor, term: Tensor) -> Tensor:
    """As `Gemm` adds: it fails where the term would make the result larger."""
    total = emit("Add", [y, term], Type(y.dtype, sizes.broadcast(y.dims, term.dims)))
    if stretches(term.dims, y.dims):
        return total
    return emit("Reshape", [total, ops.int_vector(y.shape)], y.value.type, allowzero=1)


def _times(x: Tensor, factor: float | None) -> Tensor:
    return x if factor in (None, 1) else x * factor
