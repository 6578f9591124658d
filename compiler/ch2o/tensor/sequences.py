"""Lists of like tensors whose length is known only at run time."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable, Iterator, Sequence

from ch2o.graph.builder import current
from ch2o.graph.ir import INT64, Type, Value
from ch2o.graph.sizes import Size, Symbol
from ch2o.tensor import control, ops
from ch2o.tensor.aliases import Axis
from ch2o.tensor.core import PYTHON, Int, Tensor, as_tensor, node, symbolic
from ch2o.tensor.static import static

import numpy as np


@dataclasses.dataclass(frozen=True, eq=False)
class TensorList:
    """An ONNX sequence. Iterating over it or asking for its `len` pins its length."""

    value: Value
    length: Int
    kind: type = np.ndarray  # of the elements
    container: type = list
    # If the elements were assembled from a Python list's, the kind and dtype of each of those, or
    # None if the run decides them. The list's own dtype is what NumPy would infer.
    numbers: tuple[tuple[type, np.dtype], ...] | None = ()

    @staticmethod
    def of_value(value: Value) -> TensorList:
        length = node("SequenceLength", [value], Type(INT64, ())).of_kind(PYTHON)
        if length.value.symbolic is None:
            length.value.symbolic = Size.of(Symbol(length.value, None, (0, math.inf)))
        return TensorList(value, length)

    @staticmethod
    def empty(element: Type) -> TensorList:
        return TensorList(_sequence("SequenceEmpty", [], element, dtype=element.dtype), 0)

    @staticmethod
    def of(items: Sequence[Tensor]) -> TensorList:
        """From one or more tensors of one dtype and rank."""
        element = items[0].value.type
        for item in items:
            element = element.join(item.value.type)
        values = [item.value for item in items]
        return TensorList(
            _sequence("SequenceConstruct", values, element), len(items), items[0].kind
        )

    @staticmethod
    def unstack(x: Tensor, axis: int = 0) -> TensorList:
        axis = ops.normalize_axis(axis, x.ndim)
        element = Type(x.dtype, x.dims[:axis] + x.dims[axis + 1 :])
        value = _sequence("SplitToSequence", [x.value], element, axis=axis, keepdims=0)
        return TensorList(value, ops.length(x, axis))

    @staticmethod
    def split(x: Tensor, lengths: Tensor, axis: Axis = 0) -> TensorList:
        """Cut `x` into parts, given a vector of lengths that add up to the axis."""
        axis = ops.normalize_axis(axis, x.ndim)
        element = Type(x.dtype, (*x.dims[:axis], None, *x.dims[axis + 1 :]))
        operands = [x.value, as_tensor(lengths, INT64).value]
        value = _sequence("SplitToSequence", operands, element, axis=axis)
        return TensorList(value, ops.length(lengths, 0))

    @property
    def dtype(self) -> np.dtype:
        return self.value.dtype

    @property
    def element(self) -> Type:
        return Type(self.dtype, self.value.shape)

    def __len__(self) -> int:
        return int(static(self.length, "the length of this list"))

    def __iter__(self) -> Iterator[Tensor]:
        return (self.at(i) for i in range(len(self)))

    def _unstacked_from(self) -> tuple[Tensor, int] | None:
        split = self.value.made_by("SplitToSequence")
        if split is None or len(split.inputs) > 1:
            return None
        return Tensor(split.inputs[0]), split.attributes["axis"]

    def _constants(self) -> list[np.ndarray]:
        """The elements, if all are known."""
        made = self.value.made_by("SequenceConstruct")
        known = [item.const for item in made.inputs if item.const is not None] if made else []
        return known if made and len(known) == len(made.inputs) else []

    def at(self, index: Int) -> Tensor:
        if source := self._unstacked_from():
            return ops.take(source[0], index, source[1]).of_kind(self.kind)
        item = node("SequenceAt", [self.value, as_tensor(index, INT64)], self.element)
        return item.of_kind(self.kind)

    def insert(self, item: Tensor, index: Int | None = None) -> TensorList:
        """With `item` before `index`, or at the end."""
        element = self.element.join(item.value.type)
        position = [] if index is None else [as_tensor(index, INT64).value]
        value = _sequence("SequenceInsert", [self.value, item.value, *position], element)
        return dataclasses.replace(self, value=value, length=self.length + 1)

    def erase(self, index: Int) -> TensorList:
        operands = [self.value, as_tensor(index, INT64).value]
        value = _sequence("SequenceErase", operands, self.element)
        return dataclasses.replace(self, value=value, length=self.length - 1)

    def concat(self, axis: int = 0) -> Tensor:
        """Join along an existing axis. The run fails if the list is empty."""
        shape = self.value.shape
        axis = ops.normalize_axis(axis, len(shape))
        total = None if shape[axis] is None else shape[axis] * symbolic(self.length)
        result = Type(self.dtype, (*shape[:axis], total, *shape[axis + 1 :]))
        return node("ConcatFromSequence", [self.value], result, axis=axis)

    def stack(self, axis: int = 0) -> Tensor:
        """Join along a new axis. The run fails if the list is empty."""
        shape = self.value.shape
        axis = ops.normalize_axis(axis, len(shape) + 1)
        result = Type(self.dtype, (*shape[:axis], symbolic(self.length), *shape[axis:]))
        return node("ConcatFromSequence", [self.value], result, axis=axis, new_axis=1)

    def as_vector(self) -> Tensor:
        """A list of scalars, which may be empty, as a vector."""
        if source := self._unstacked_from():
            return source[0]
        if items := self._constants():
            return as_tensor(np.stack(items))
        padded = self.insert(as_tensor(0, self.dtype)).stack()
        return ops.slice_axis(padded, 0, None, self.length)

    def flattened(self) -> tuple[Tensor, Tensor]:
        """All the elements in one vector, and a matrix of their shapes."""
        if items := self._constants():
            sizes = np.array([item.shape for item in items], INT64)
            return as_tensor(np.concatenate(items, axis=None)), as_tensor(sizes)
        vectors = self.map(lambda item: ops.reshape(item, [item.size]))
        shapes = control.scan(self.length, lambda i: ops.int_vector(self.at(i).shape))
        flat = vectors.insert(as_tensor(np.zeros(0, self.dtype))).concat()
        return flat, ops.reshape(shapes, [self.length, len(self.value.shape)])

    @staticmethod
    def unflatten(flat: Tensor, shapes: Tensor, rank: int) -> TensorList:
        """The inverse of `flattened`."""
        counts = ops.reduce("Prod", shapes, [1])
        ends = ops.cumsum(counts, 0)

        def item(i: Tensor) -> Tensor:
            end, shape = ops.take(ends, i, 0), ops.take(shapes, i, 0)
            part = ops.slice_axis(flat, 0, end - ops.take(counts, i, 0), end)
            return ops.reshape(part, [ops.take(shape, axis, 0) for axis in range(rank)])

        return TensorList.generate(ops.length(shapes, 0), item)

    def sizes(self, axis: int = 0) -> Tensor:
        """Each element's size on one axis, as a vector."""
        split = self.value.made_by("SplitToSequence")
        if split and len(split.inputs) > 1 and split.attributes["axis"] == axis:
            return Tensor(split.inputs[1])
        return control.scan(self.length, lambda i: as_tensor(ops.length(self.at(i), axis)))

    def map(self, function: Callable[[Tensor], Tensor]) -> TensorList:
        return TensorList.generate(self.length, lambda i: function(self.at(i)))

    @staticmethod
    def generate(count: Int, item: Callable[[Tensor], Tensor]) -> TensorList:
        """The list of `item(i)` for `i` in `range(count)`."""
        return TensorList.generate_columns(count, lambda i: [item(i)])[0]

    @staticmethod
    def generate_columns(
        count: Int, row: Callable[[Tensor], list[Tensor]], known: Sequence[Value] = ()
    ) -> list[TensorList]:
        """A list for each part of `row(i)`. Those that copy a `known` one of that length are it."""
        body, columns = control.Body(), dict[int, Value]()
        with body.building():
            items = row(body.index)
            for i, item in enumerate(items):
                read = item.value.made_by("SequenceAt")
                if read and read.inputs[0] in known and read.inputs[1] is body.index.value:
                    columns[i] = read.inputs[0]
            new = {i: item.value for i, item in enumerate(items) if i not in columns}
            types = body.outer_types(list(new.values()))
            grown = [
                _sequence("SequenceInsert", [body.carry(of._replace(sequence=True)), value], of)
                for of, value in zip(types, new.values())
            ]
        if new:
            starts = [TensorList.empty(of).value for of in types]
            columns.update(zip(new, body.finish(count, None, starts, None, grown)[0]))
        return [TensorList(columns[i], count, item.kind) for i, item in enumerate(items)]


def _sequence(op: str, inputs: list[Value], element: Type, **attributes: object) -> Value:
    return current().emit(op, inputs, [element._replace(sequence=True)], **attributes)[0]
