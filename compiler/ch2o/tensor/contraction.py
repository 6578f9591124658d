"""Sums of products, as the transposes and matrix products that runtimes do best."""

from __future__ import annotations

import math
import operator
import string
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from types import EllipsisType
from typing import NamedTuple

from ch2o.errors import ShapeMismatch
from ch2o.pyvalue import PyValue
from ch2o.tensor import ops
from ch2o.tensor.aliases import Axes, Axis
from ch2o.tensor.arrangement import diagonal
from ch2o.tensor.assembly import assemble
from ch2o.tensor.core import Tensor, as_tensor, is_sequence, listed
from ch2o.tensor.static import expect_size

_LETTERS = string.ascii_uppercase + string.ascii_lowercase
_NOMINAL_SIZE = 32  # stands for an unknown size when the order of the products is chosen


class _Factor(NamedTuple):
    """An operand. Its labels are letters, or negative ints for the axes of an ellipsis."""

    x: Tensor
    labels: list[Hashable]

    def arranged(self, labels: Sequence[Hashable]) -> Tensor:
        return ops.transpose(self.x, [self.labels.index(label) for label in labels])


def einsum(*operands: PyValue, stretches: bool = True) -> Tensor:
    """`np.einsum`. With `stretches`, a summed axis of size 1 broadcasts against a longer one."""
    if not operands:
        raise ValueError("einsum needs subscripts and at least one operand")
    subscripts, *arrays = operands if isinstance(operands[0], str) else _spelt(operands)
    inputs, arrow, output = subscripts.replace(" ", "").replace("...", "*").partition("->")
    if unknown := set(inputs + output) - set(_LETTERS + "*,"):
        raise ValueError(f"invalid subscript {min(unknown)!r} in einsum")
    if inputs.count(",") + 1 != len(arrays):
        raise ValueError("einsum needs one group of subscripts for each operand")
    xs = ops.promote(*map(assemble, arrays))
    terms = [_Factor(x, _labels(group, x.ndim)) for x, group in zip(xs, inputs.split(","))]

    counts = Counter(label for term in terms for label in term.labels)
    spread = sum(isinstance(label, int) for label in counts)
    if not arrow:
        output = "*" + "".join(letter for letter in _LETTERS if counts[letter] == 1)
    result = _labels(output, len(output.replace("*", "")) + spread)
    if len(set(result)) < len(result) or not counts.keys() >= set(result):
        raise ValueError("each output subscript of einsum must be distinct and appear in an input")
    return _contracted([_without_repeats(term) for term in terms], result, stretches)


def tensordot(a: Tensor, b: Tensor, axes: Axis | Sequence[Axes] = 2) -> Tensor:
    if is_sequence(axes):
        left, right = (
            ops.normalize_axes(each, x.ndim) for each, x in zip(listed(axes), (a, b), strict=True)
        )
    else:
        count = operator.index(*listed(axes))
        left = ops.normalize_axes(range(-count, 0), a.ndim)
        right = ops.normalize_axes(range(count), b.ndim)
    if len(left) != len(right):
        raise ShapeMismatch(f"tensordot cannot pair the axes {left} with {right}")
    shared = dict(zip(right, left))
    a, b = ops.promote(a, b)
    first = _Factor(a, list(range(a.ndim)))
    second = _Factor(b, [shared.get(axis, a.ndim + axis) for axis in range(b.ndim)])
    result = [label for label in first.labels + second.labels if label not in left]
    return _product(first, second, set(result), stretches=False).arranged(result)


def _spelt(operands: Sequence[PyValue]) -> tuple[PyValue, ...]:
    """From `x, [0, 1], y, [1, 2], [0, 2]` to the form with a string."""

    def group(labels: Iterable[int | EllipsisType]) -> str:
        return "".join("..." if label is Ellipsis else _LETTERS[label] for label in labels)

    output = "->" + group(operands[-1]) if len(operands) % 2 else ""
    return ",".join(map(group, operands[1::2])) + output, *operands[:-1:2]


def _labels(group: str, ndim: int) -> list[Hashable]:
    head, ellipsis, tail = group.partition("*")
    spread = ndim - len(head) - len(tail)
    if "*" in tail or spread < 0 or (spread and not ellipsis):
        raise ShapeMismatch(f"the subscripts {group.replace('*', '...')!r} do not fit rank {ndim}")
    return [*head, *range(-spread, 0), *tail]


def _same_size(x: Tensor, axis: int, y: Tensor, other: int) -> Tensor:
    a, b = x.dims[axis], y.dims[other]
    if isinstance(b, int):
        expect_size(x, axis, b, f"a product with {y.value.type}")
    elif isinstance(a, int):
        expect_size(y, other, a, f"a product with {x.value.type}")
    return as_tensor(ops.length(x, axis)) == ops.length(y, other)


def _without_repeats(term: _Factor) -> _Factor:
    x, labels = term
    for second, label in enumerate(labels):
        if (first := labels.index(label)) < second:
            error = ValueError(f"the axes with the subscript {label!r} differ in size")
            y = ops.checked(diagonal(x, 0, first, second), _same_size(x, first, x, second), error)
            rest = [each for axis, each in enumerate(labels) if axis not in (first, second)]
            return _without_repeats(_Factor(y, [*rest, label]))
    return term


def _summed(term: _Factor, needed: set[Hashable]) -> _Factor:
    axes = [axis for axis, label in enumerate(term.labels) if label not in needed]
    return _Factor(
        ops.reduce("Sum", term.x, axes), [each for each in term.labels if each in needed]
    )


def _contracted(terms: list[_Factor], result: list[Hashable], stretches: bool) -> Tensor:
    """Multiply two terms at a time, always those with the smallest product."""
    extent = {
        label: dim if isinstance(dim, int) else _NOMINAL_SIZE
        for term in terms
        for label, dim in zip(term.labels, term.x.dims)
    }

    def needed(pair: tuple[int, int]) -> set[Hashable]:
        return set(result).union(*(term.labels for i, term in enumerate(terms) if i not in pair))

    def cost(pair: tuple[int, int]) -> int:
        labels = needed(pair) & {*terms[pair[0]].labels, *terms[pair[1]].labels}
        return math.prod(extent[label] for label in labels)

    while len(terms) > 1:
        i, j = pair = min(((i, j) for j in range(len(terms)) for i in range(j)), key=cost)
        terms[i] = _product(terms[i], terms[j], needed(pair), stretches)
        del terms[j]
    return _summed(terms[0], set(result)).arranged(result)


def _product(a: _Factor, b: _Factor, needed: set[Hashable], stretches: bool) -> _Factor:
    a, b = _summed(a, needed | set(b.labels)), _summed(b, needed | set(a.labels))
    batch = [label for label in a.labels if label in b.labels and label in needed]
    inner = [label for label in a.labels if label not in needed]
    rows = [label for label in a.labels if label not in b.labels]
    columns = [label for label in b.labels if label not in a.labels]
    x, y = a.arranged(batch + rows + inner), b.arranged(batch + inner + columns)
    labels, n, middle = batch + rows + columns, len(batch), len(batch + rows)
    if not inner:
        x = ops.unsqueeze(x, range(middle, len(labels)))
        return _Factor(x * ops.unsqueeze(y, range(n, middle)), labels)

    pairs = [(middle + k, n + k) for k in range(len(inner))]
    for i, j in pairs:
        if stretches and x.dims[i] != y.dims[j]:
            x, y = _stretched(x, i, y, j), _stretched(y, j, x, i)
    agree = as_tensor(True)
    if len(inner) > 1 and not stretches:  # the matrix product checks only their total size
        for i, j in pairs:
            agree &= _same_size(x, i, y, j)
    row_sizes, column_sizes = x.shape[n:middle], y.shape[n + len(inner) :]
    product = _as_matrices(x, n, middle) @ _as_matrices(y, n, n + len(inner))
    z = ops.reshape(product, [*product.shape[:n], *row_sizes, *column_sizes])
    return _Factor(ops.checked(z, agree, ValueError("the summed axes differ in size")), labels)


def _stretched(x: Tensor, axis: int, y: Tensor, other: int) -> Tensor:
    return ops.broadcast_to(x, [ops.length(y, other), *[1] * (x.ndim - axis - 1)])


def _as_matrices(x: Tensor, start: int, middle: int) -> Tensor:
    shape = x.shape
    return ops.reshape(
        x, [*shape[:start], math.prod(shape[start:middle]), math.prod(shape[middle:])]
    )
