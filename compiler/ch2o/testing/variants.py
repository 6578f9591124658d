"""Makes further inputs from an example: other sizes on the dynamic axes, and other values.

Equal sizes change together, as they often must, and then apart, as they may be equal by chance.
Values are drawn from the example's own, so that indices and probabilities stay in range. Rows of
tokens and their masks are stretched alike, so that their ends and their padding stay in place:

    ids   [[101, 7, 8, 102, 0]]   ->   [[101, 101, 8, 7, 8, 102, 0]]
    mask  [[  1, 1, 1,   1, 0]]   ->   [[  1,   1, 1, 1, 1,   1, 0]]
"""

from __future__ import annotations

import copy
import dataclasses
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence

from ch2o.pyvalue import PyValue
from ch2o.testing.comparison import array_of, like
from ch2o.testing.native import Arguments
from ch2o_runtime import signature as signatures
from ch2o_runtime.signature import LeafSpec, Signature, Spec, TensorSpec

import numpy as np

_MOST_APART = 4  # variants in which one input's size leaves another's
_Resize = Callable[[int, int], int]  # from a size, and how many earlier axes have that size too


@dataclasses.dataclass
class Variant:
    arguments: Arguments
    resized: bool


def variants(
    signature: Signature, example: Arguments, rng: np.random.Generator
) -> Iterator[Variant]:
    """Candidates, the boldest first. Python may well reject some."""
    axes = _dynamic_axes(signature, example, rng)
    sizes = sorted({size for size, _ in axes})
    plans: list[_Resize] = [lambda size, _: _larger(size), lambda size, _: _smaller(size)]
    if any(repeat for _, repeat in axes):  # such as an image that is not square
        plans.append(lambda size, repeat: _larger(size) if repeat else size)
    apart = _equal_across_inputs(signature, example, rng)[:_MOST_APART]
    # Which input a plan is for, by its number. The others are for all.
    alone = {number: name for number, (name, _) in enumerate(apart, len(plans) + 1)}
    plans += [_only(size, _larger(size)) for _, size in apart]
    plans += [_only(size, _larger(size)) for size in sizes if len(sizes) > 1]
    plans += [_same, *(_only(size, _smaller(size)) for size in sizes), lambda size, _: size * 2]
    for number, plan in enumerate([*plans, _same, _same, _same], 1):
        resized = any(plan(size, repeat) != size for size, repeat in axes)
        maker = _Maker(signature, rng, plan, number, only=alone.get(number))
        yield Variant(maker.of(example), resized)


def revalued(signature: Signature, example: Arguments, rng: np.random.Generator) -> list[Arguments]:
    """Some calls with the example's sizes, which can follow it whatever state it leaves."""
    return [_Maker(signature, rng, _same, number).of(example) for number in (3, 2, 1)]


def edges(signature: Signature, example: Arguments, rng: np.random.Generator) -> list[Arguments]:
    """Calls with zero and negative numbers for the example's Python numbers."""
    leaves = [leaf for each in signature["parameters"] for leaf in signatures.leaves(each["spec"])]
    names = [leaf["name"] for leaf in leaves if leaf["kind"] == "scalar" and leaf["type"] != "bool"]
    return [
        _Maker(signature, rng, _same, 0, scalars={name: factor}).of(example)
        for name in names
        for factor in (0, -1)
    ]


def extremes(signature: Signature, example: Arguments, rng: np.random.Generator) -> list[Arguments]:
    """Calls far from the example, for the branches that no other call enters."""
    makers = [_Maker(signature, rng, _same, 0, gain=gain) for gain in (30, -1, 1 / 30)]
    axes = _dynamic_axes(signature, example, rng)
    for size in sorted({size for size, _ in axes}):
        makers += [_Maker(signature, rng, _only(size, new), 0) for new in (0, 1)]
    return [maker.of(example) for maker in makers]


def smaller(signature: Signature, example: Arguments, rng: np.random.Generator) -> Arguments:
    return _Maker(signature, rng, lambda size, _: _smaller(size), 0).of(example)


def nudged(value: PyValue, rng: np.random.Generator) -> PyValue:
    """Inputs whose float arrays have moved by about a rounding error."""
    if isinstance(value, Mapping):
        return {key: nudged(item, rng) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return like(value, [nudged(item, rng) for item in value])
    if (array := array_of(value)) is None or array.dtype.kind != "f":
        return value
    steps = rng.integers(-2, 3, array.shape) * np.finfo(array.dtype).eps
    return like(value, np.asarray(array * (1 + steps), array.dtype))


def _equal_across_inputs(
    signature: Signature, example: Arguments, rng: np.random.Generator
) -> list[tuple[str, int]]:
    """Each input with a size that an earlier one has too. The batch, often the least, is last."""
    leaves = [leaf for each in signature["parameters"] for leaf in signatures.leaves(each["spec"])]
    names = [leaf["name"] for leaf in leaves if leaf["kind"] != "scalar"][: _MOST_APART + 1]
    found: list[tuple[str, int]] = []
    earlier: set[int] = set()
    for name in names if len(names) > 1 else ():
        own = {size for size, _ in _dynamic_axes(signature, example, rng, name)}
        found += [(name, size) for size in own & earlier]
        earlier |= own
    return sorted(found, key=lambda pair: -pair[1])


def _dynamic_axes(
    signature: Signature, example: Arguments, rng: np.random.Generator, only: str | None = None
) -> set[tuple[int, int]]:
    """What a `_Resize` is asked about."""
    axes: set[tuple[int, int]] = set()

    def note(size: int, repeat: int) -> int:
        axes.add((size, repeat))
        return size

    _Maker(signature, rng, note, 0, only=only).of(example)
    return axes


def _only(chosen: int, new: int) -> _Resize:
    return lambda size, _: new if size == chosen else size


def _same(size: int, repeat: int) -> int:
    return size


def _larger(size: int) -> int:
    return size + 32 if size >= 64 else size + 2 + size // 4 * 2  # keeps parity and image strides


def _smaller(size: int) -> int:
    return size - 9 if size >= 64 else max(size - 1, 1)


class _Maker:
    """Makes one variant. Its number decides how the values change."""

    def __init__(
        self,
        signature: Signature,
        rng: np.random.Generator,
        resize: _Resize,
        number: int,
        gain: float = 1,  # for every array of floats
        scalars: Mapping[str, int] | None = None,  # factors for some Python numbers; others stay
        only: str | None = None,  # the one input to resize
    ) -> None:
        self._gain, self._scalars, self._only = gain, scalars, only
        self._parameters, self._rng, self._resize = signature["parameters"], rng, resize
        self._pins = {(pin["input"], pin["what"], pin.get("axis")) for pin in signature["pins"]}
        self._odd = number % 2 == 1
        self._scale = (1.0, 1.0, 0.25, 2.0)[number % 4]

    def of(self, example: Arguments) -> Arguments:
        specs = {parameter["name"]: parameter["spec"] for parameter in self._parameters}
        if isinstance(example, Mapping):
            return {name: self._vary(specs[name], value) for name, value in example.items()}
        return [self._vary(spec, value) for spec, value in zip(specs.values(), example)]

    def _vary(self, spec: Spec, value: PyValue) -> PyValue:
        match spec["kind"]:
            case "tuple" | "list":
                return like(value, [self._vary(*pair) for pair in zip(spec["items"], value)])
            case "dict" if "object" in spec:
                varied = copy.copy(value)
                for key, item in spec["items"]:
                    vars(varied)[str(key)] = self._vary(item, vars(value)[str(key)])
                return varied
            case "dict":
                return {key: self._vary(item, value[key]) for key, item in spec["items"]}
            case "tensor":
                return self._tensor(spec, value)
            case "sequence":
                return like(value, [self._tensor(spec, x) for x in self._items(spec, value)])
            case "scalar" if (spec["name"], "value", None) not in self._pins:
                if self._scalars is None:
                    return self._scalar(value)
                return (
                    value * self._scalars[spec["name"]] if spec["name"] in self._scalars else value
                )
            case "numbers" if (spec["name"], "value", None) not in self._pins:
                return like(value, self._items(spec, value))
        return value

    def _items(self, spec: LeafSpec, items: Sequence[PyValue]) -> list[PyValue]:
        pinned = (spec["name"], "length", None) in self._pins
        pinned |= self._only not in (None, spec["name"])
        length = len(items) if pinned else self._resize(len(items), 0)
        return list(itertools.islice(itertools.cycle(items), length))

    def _scalar(self, value: bool | int | float) -> bool | int | float:
        if isinstance(value, bool):
            return value != self._odd
        if isinstance(value, int):
            return value + 1 if self._odd else value - (value > 1)
        return value * self._scale * float(self._rng.uniform(0.7, 1))

    def _tensor(self, spec: TensorSpec, value: PyValue) -> PyValue:
        if (example := array_of(value)) is None:
            return value
        array = example
        is_binary = bool(((example == 0) | (example == 1)).all())
        is_mask = is_binary and example.ndim > 0 and "mask" in spec["name"].lower()
        in_rows = is_mask or example.dtype.kind != "f" and example.ndim > 1
        earlier: list[int] = []
        for axis, (size, declared) in enumerate(zip(example.shape, spec["shape"] or ())):
            pinned = isinstance(declared, int) or (spec["name"], "axis", axis) in self._pins
            if size and not pinned and self._only in (None, spec["name"]):
                wanted = self._resize(size, earlier.count(size))
                earlier.append(size)
                stretched = np.linspace(0, size - 1, wanted).round().astype(int)
                drawn = np.resize(self._rng.permutation(size), wanted)
                array = array.take(stretched if in_rows else drawn, axis)
        if in_rows and array.size:
            array = self._rows(array.copy(), is_binary)
        elif example.dtype.kind == "f" and array.size:
            array = self._floats(array, example.min(), example.max()) * self._gain
        return like(value, np.array(array, example.dtype))

    def _rows(self, rows: np.ndarray, is_binary: bool) -> np.ndarray:
        if is_binary and rows.min() == rows.max():
            # A mask with no padding would pass a graph that ignores it.
            if self._odd and (padding := rows.shape[-1] // 3):
                rows[(-1,) * (rows.ndim - 1)][-padding:] = not rows.flat[0]
        elif not any((np.sort(rows) == each).all() for each in (rows, rows[..., ::-1])):
            inner = (rows != rows[..., :1]) & (rows != rows[..., -1:])
            movable = inner if inner.sum() > 1 else np.ones_like(inner)
            rows[movable] = self._rng.permutation(rows[movable])
        return rows

    def _floats(self, array: np.ndarray, low: float, high: float) -> np.ndarray:
        if low == high == 0:  # a placeholder says nothing about real inputs
            return self._rng.standard_normal(array.shape)
        # The noise also breaks ties between repeated rows.
        noisy = np.asarray(array * self._rng.uniform(0.7, 1, array.shape))
        if low < 0:
            noisy *= -self._scale if self._odd and high > 0 else self._scale
        return noisy
