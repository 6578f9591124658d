"""Does a convolution along one axis, as over the words of a text, by one product.

Each place is multiplied by all the filter's taps at once, and the results are added with a shift:

    z = pad(x @ [W0, W1, W2])
    y[t] = z[t, 0] + z[t + 1, 1] + z[t + 2, 2]

onnxruntime's kernel for images works on neighbouring columns together, and here there is only one.
"""

from __future__ import annotations

import functools

from ch2o.errors import ShapeMismatch
from ch2o.graph.ir import FLOAT32, Node, Type
from ch2o.graph.operators import is_fixed, is_static
from ch2o.tensor import Tensor, ops
from ch2o.tensor.core import as_tensor
from ch2o.tensor.core import node as emit

_LEAST_CHANNELS = 128  # with fewer, the shifted sums cost as much as is saved
_MOST_TAPS = 9


def column_product(node: Node) -> Tensor | None:
    """For an image of one column. The kernel for a single axis is as fast as a float product."""
    return as_product(node) if node.op == "Conv" and len(node.inputs[0].shape) == 4 else None


def as_product(node: Node) -> Tensor | None:
    if not _runs_along_one_axis(node):
        return None
    x, w, *bias = map(Tensor, node.operands)
    filters, channels, taps = w.value.shape[:3]
    before, after = node.attributes["pads"][:: x.ndim - 2]
    gap, others = node.attributes["dilations"][0], list(range(3, x.ndim))

    count = x.shape[2] + (before + after - (taps - 1) * gap)
    error = ShapeMismatch("the input is shorter than the convolution's filter")
    count = ops.checked_size(count, as_tensor(count) > 0, error)
    matrix = ops.reshape(ops.transpose(w, [2, 0, 1, *others]), [taps * filters, channels])
    places = ops.transpose(ops.squeeze(x, others) if others else x, [0, 2, 1])
    z = ops.pad(places @ ops.transpose(matrix, [1, 0]), [(0, 0), (before, after), (0, 0)])
    result = Type(x.dtype, (x.dims[0], ops.dim_of(count), filters))

    def tap(i: int) -> Tensor:
        bounds = [i * gap, i * filters], [count + i * gap, (i + 1) * filters], [1, 2]
        return emit("Slice", [z, *map(ops.int_vector, bounds)], result)

    y = ops.transpose(functools.reduce(ops.add, [*map(tap, range(taps)), *bias]), [0, 2, 1])
    return ops.unsqueeze(y, others) if others else y


def _runs_along_one_axis(node: Node) -> bool:
    x, w, *bias = node.operands
    options, rank = node.attributes, len(x.shape) - 2
    given = {name for name, value in options.items() if value is not None}
    if given != {"strides", "pads", "dilations", "group"} or x.dtype != FLOAT32:
        return False
    if not (is_static(w) and is_fixed(w)) or any(b.shape != w.shape[:1] for b in bias):
        return False
    filters, channels, taps, *across = w.shape
    fits = x.shape[1] == channels and {*x.shape[3:], *across} <= {1}
    unpadded = not any(options["pads"][1:rank]) and not any(options["pads"][rank + 1 :])
    pays = channels >= _LEAST_CHANNELS and filters > 0 and 0 < taps <= _MOST_TAPS
    return fits and unpadded and options["strides"][0] == options["group"] == 1 and pays
