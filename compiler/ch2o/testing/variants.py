"""Makes further inputs from an example: other sizes on the dynamic axes, and other values.

Sizes that are equal in the example change together, since they often must stay equal. Values are
drawn from the example's own, so that indices and probabilities stay in range.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from ch2o.testing.native import Inputs
from ch2o_runtime.signature import Signature, Spec

import numpy as np


def variants(signature: Signature, example: Inputs, rng: np.random.Generator) -> Iterator[Inputs]:
    """Candidates, the boldest first. Python may well reject some."""
    sizes: set[int] = set()

    def note(size: int) -> int:
        sizes.add(size)
        return size

    _Variant(signature, rng, note, 0).of(example)
    plans = [{n: _larger(n) for n in sizes}, {n: _smaller(n) for n in sizes}, {}]
    if len(sizes) > 1:
        plans[2:2] = [{n: _larger(n)} for n in sorted(sizes)]
    plans += [{n: _smaller(n)} for n in sorted(sizes)] + [{}] * 3
    for number, plan in enumerate(plans, 1):
        yield _Variant(signature, rng, lambda n, plan=plan: plan.get(n, n), number).of(example)  # type: ignore[misc]


def nudged(value: Any, rng: np.random.Generator) -> Any:
    """Inputs whose float arrays have moved by about a rounding error."""
    if isinstance(value, Mapping):
        return {key: nudged(item, rng) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return _like(value, [nudged(item, rng) for item in value])
    array = getattr(value, "array", value)
    if not isinstance(array, np.ndarray) or array.dtype.kind != "f":
        return value
    steps = rng.integers(-2, 3, array.shape) * np.finfo(array.dtype).eps
    return _wrap(value, np.asarray(array * (1 + steps), array.dtype))


def _larger(size: int) -> int:
    return size + 32 if size >= 64 else size + 2 + size // 4 * 2  # keeps parity and image strides


def _smaller(size: int) -> int:
    return size - 9 if size >= 64 else max(size - 1, 1)


def _like(example: Any, items: list[Any]) -> Any:
    return example._make(items) if hasattr(example, "_make") else type(example)(items)


def _wrap(example: Any, array: np.ndarray) -> Any:
    """`array` as the same kind of value as `example`: a NumPy scalar, an ndarray or a Variable."""
    if isinstance(example, np.generic):
        return array[()]
    return array if isinstance(example, np.ndarray) else type(example)(array)


class _Variant:
    def __init__(
        self,
        signature: Signature,
        rng: np.random.Generator,
        resize: Callable[[int], int],
        number: int,
    ) -> None:
        self._parameters, self._rng, self._resize = signature["parameters"], rng, resize
        self._pins = {(pin["input"], pin["what"], pin.get("axis")) for pin in signature["pins"]}
        self._odd = number % 2 == 1
        self._scale = (1.0, 1.0, 0.25, 2.0)[number % 4]

    def of(self, example: Inputs) -> Inputs:
        specs = {parameter["name"]: parameter["spec"] for parameter in self._parameters}
        if isinstance(example, Mapping):
            return {name: self._vary(specs[name], value) for name, value in example.items()}
        return [self._vary(spec, value) for spec, value in zip(specs.values(), example)]

    def _vary(self, spec: Spec, value: Any) -> Any:
        kind, name = spec["kind"], spec.get("name")
        if kind in ("tuple", "list"):
            return _like(value, [self._vary(*pair) for pair in zip(spec["items"], value)])
        if kind == "dict":
            return {key: self._vary(item, value[key]) for key, item in spec["items"]}
        if kind in ("constant", "object") or (name, "value", None) in self._pins:
            return value
        if kind == "tensor":
            return self._tensor(spec, value)
        if kind == "scalar":
            return self._scalar(value)
        length = len(value) if (name, "length", None) in self._pins else self._resize(len(value))
        items = list(itertools.islice(itertools.cycle(value), length))
        return _like(value, items if kind == "numbers" else [self._tensor(spec, x) for x in items])

    def _scalar(self, value: bool | int | float) -> bool | int | float:
        if isinstance(value, bool):
            return value != self._odd
        if isinstance(value, int):
            return value + 1 if self._odd else value - (value > 1)
        return value * self._scale * float(self._rng.uniform(0.7, 1))

    def _tensor(self, spec: Spec, value: Any) -> Any:
        example, rng = np.asarray(getattr(value, "array", value)), self._rng
        array = example
        for axis, (size, declared) in enumerate(zip(example.shape, spec["shape"])):
            pinned = isinstance(declared, int) or (spec["name"], "axis", axis) in self._pins
            if not pinned and size:
                array = array.take(np.resize(rng.permutation(size), self._resize(size)), axis)
        if example.dtype.kind == "f" and example.size:
            low, high = example.min(), example.max()
            if low == high == 0:  # a placeholder says nothing about real inputs
                array = rng.standard_normal(array.shape)
            elif low < 0:  # the noise also breaks ties between repeated rows
                array = array * rng.uniform(0.7, 1, array.shape) * self._scale
                array = -array if self._odd and high > 0 else array
            else:
                array = array * rng.uniform(0.7, 1, array.shape)
        return _wrap(value, np.array(array, example.dtype))
