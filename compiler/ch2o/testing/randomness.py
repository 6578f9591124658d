"""Compares a model that draws random numbers with its graph, in distribution.

Both are sampled in rounds. One round suggests scores, such as the elements whose means differ most
or their weighted sum, and the next round puts them to the test. A score fails if some threshold
parts the two sides far better than chance would:

                 above 0.7    below
    Python           2          30       chance does this less than once in 10**12 times
    the graph       31           1

That holds whatever the distribution, so heavy tails and rare events raise no false alarm. Each
round is twice the last, and sampling goes on while any score looks suspicious.
"""

from __future__ import annotations

import dataclasses
import math
import time
from collections.abc import Callable, Iterator, Sequence

from ch2o.backend.saving import graphs
from ch2o.graph.operators import RANDOM
from ch2o.pyvalue import PyValue
from ch2o.testing.comparison import (
    Comparison,
    Fields,
    Tolerance,
    compare,
    is_numeric,
    magnitude,
    summary,
)
from ch2o.testing.stepping import reads

import numpy as np
import onnx

ResultPath = tuple[int, str]  # the number of a call, and a path into what it gave
Sample = dict[ResultPath, PyValue]
_Sides = tuple[list[Sample], list[Sample]]  # Python's, and the graph's

FIRST_ROUND = 16
_THOROUGH_ROUND, _THOROUGH_SECONDS = 128, 2.0
_LARGEST_ROUND, _MOST_SECONDS, _MOST_ELEMENTS = 2048, 60.0, 2**24
_SUSPICIOUS, _CERTAIN = 6.5, 27.0  # evidence: minus the logarithm of a chance
_ELEMENTS_TESTED = 64  # of an array, by each way of choosing them
_PAIRED = 512  # elements, of all arrays together, whose dependence is tested
_HUGE = 1e30


def random_outputs(model: onnx.ModelProto) -> list[str]:
    """The outputs that may depend on a random draw."""
    tainted: set[str] = set()
    for node in model.graph.node:
        inner = [graph for each in node.attribute if each.HasField("g") for graph in graphs(each.g)]
        ops = {node.op_type, *(each.op_type for graph in inner for each in graph.node)}
        if ops & RANDOM or tainted and reads(node) & tainted:
            tainted.update(node.output)
    return [output.name for output in model.graph.output if output.name in tainted]


def parts(value: PyValue, where: str) -> Iterator[tuple[str, PyValue]]:
    """A nested value and all that is in it, each with its path."""
    yield where, value
    if isinstance(value, dict | list | tuple):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from parts(item, f"{where}[{key!r}]")


def compare_distributions(
    python: Callable[[], Sample],
    graph: Callable[[], Sample],
    tolerance: Callable[[ResultPath], Tolerance],
    thorough: bool,
) -> dict[ResultPath, Comparison]:
    """A comparison for each leaf of Python's samples, and for any other part that differs."""

    def draw(count: int) -> _Sides:
        return [python() for _ in range(count)], [graph() for _ in range(count)]

    started, count = time.process_time(), FIRST_ROUND
    last = draw(count)
    while True:
        count *= 2
        fresh = draw(count)
        found, suspicious = _judge(last, fresh, tolerance)
        spent = time.process_time() - started
        elements = 2 * count * sum(np.size(x) for x in fresh[0][0].values() if is_numeric(x))
        wanted = suspicious or thorough and count < _THOROUGH_ROUND and spent < _THOROUGH_SECONDS
        affordable = count < _LARGEST_ROUND and spent < _MOST_SECONDS and elements < _MOST_ELEMENTS
        if any(each.problem for each in found.values()) or not (wanted and affordable):
            return found
        last = fresh


@dataclasses.dataclass
class _Scores:
    """Numbers that each fresh sample gets, by side, sample and score."""

    key: ResultPath
    names: Sequence[str]
    values: np.ndarray
    slack: np.ndarray | float = 0.0  # how far rounding may move each score


def _judge(
    last: _Sides, fresh: _Sides, tolerance: Callable[[ResultPath], Tolerance]
) -> tuple[dict[ResultPath, Comparison], bool]:
    found: dict[ResultPath, Comparison] = {}
    tests: list[_Scores] = []
    leaves: list[_Leaf] = []
    for key in dict.fromkeys(key for sample in last[0] + fresh[0] for key in sample):
        sides: list[list[PyValue]] = [
            [sample.get(key) for sample in a + b] for a, b in zip(last, fresh)
        ]
        if any(isinstance(each, Fields) for each in sides[0]):
            continue  # the graph may give more of them
        tests.append(_kinds(key, fresh))
        if not any(map(is_numeric, sides[0])):
            continue
        found[key] = Comparison(key[1])
        if all(map(_is_constant, sides)):
            (found[key],) = compare(sides[0][0], sides[1][0], *tolerance(key), where=key[1])
        elif any(is_numeric(each) and np.size(each) for each in sides[0]):
            leaves.append(_Leaf(key, last, fresh, tolerance(key)))
            tests += leaves[-1].scores()
    tests += _dependence(leaves)

    suspicious = any(leaf.alone_in_not_being_finite for leaf in leaves)
    for test in tests:
        evidence = _evidence(test.values, test.slack)
        best = int(np.argmax(evidence))
        suspicious |= bool(evidence[best] > _SUSPICIOUS + math.log(len(evidence)))
        if evidence[best] > _CERTAIN and not (test.key in found and found[test.key].problem):
            want, got = (f"{x.mean():.4g} ± {x.std():.2g}" for x in test.values[:, :, best])
            problem = f"is random, but {test.names[best]} is {got}, and in Python {want}"
            found[test.key] = Comparison(test.key[1], None, problem)
    return found, suspicious


def _is_constant(samples: list[PyValue]) -> bool:
    first = samples[0]
    return all(is_numeric(x) and np.array_equal(first, x, equal_nan=True) for x in samples)


def _kinds(key: ResultPath, fresh: _Sides) -> _Scores:
    """Which type, shape or constant each sample has at a path."""

    def kind(sample: Sample) -> str:
        value = sample.get(key)
        return summary(np.asarray(value) if is_numeric(value) else value) if key in sample else ""

    kinds = np.array([list(map(kind, side)) for side in fresh])
    seen = np.unique(kinds)
    names = [f"its chance of being {each or 'absent'}" for each in seen]
    return _Scores(key, names, (kinds[:, :, None] == seen).astype(float))


class _Leaf:
    """The samples of one array, as rows of one width, by side."""

    def __init__(self, key: ResultPath, last: _Sides, fresh: _Sides, tolerance: Tolerance) -> None:
        def arrays(sides: _Sides) -> list[list[np.ndarray]]:
            values = [[sample.get(key) for sample in side] for side in sides]
            return [[np.asarray(x if is_numeric(x) else []) for x in side] for side in values]

        def rows(sides: list[list[np.ndarray]]) -> np.ndarray:
            return np.array([[np.resize(x, widest.size) for x in side] for side in sides], float)

        earlier, later = arrays(last), arrays(fresh)
        widest = max(earlier[0] + later[0], key=np.size)
        self.key, self.shape = key, widest.shape
        self._sizes = np.array([[x.size for x in side] for side in later], float)
        learnt, tested = rows(earlier), rows(later)
        self._not_finite = (~np.isfinite(tested)).sum(2).astype(float)
        self.alone_in_not_being_finite = self._not_finite.any(1).sum() == 1

        self._slack = np.zeros(widest.size)
        if widest.dtype.kind == "f":
            own = np.abs(learnt[0]).max(0, initial=0, where=np.isfinite(learnt[0]))
            relative = tolerance.of(widest.dtype)
            self._slack = relative * (own + (magnitude(learnt[0]) or 1.0)) + tolerance.floor
        learnt, self._values = _finite(learnt), _finite(tested)
        centre = np.median(learnt, axis=(0, 1))
        spread = np.quantile(np.abs(learnt - centre), 0.9, axis=(0, 1)) + 50 * self._slack
        spread[spread == 0] = 1
        # Deviations from the centre, clipped so that no outlier outweighs the rest.
        self.learnt = np.clip((learnt - centre) / spread, -2, 2)
        self.tested = np.clip((self._values - centre) / spread, -2, 2)
        self.deviation_slack: np.ndarray = self._slack / spread

    def scores(self) -> Iterator[_Scores]:
        names = ["its size", "its count of NaN and infinities"]
        yield _Scores(self.key, names, np.stack([self._sizes, self._not_finite], 2))
        if self.alone_in_not_being_finite:
            return  # that comes first, and would distort the other scores

        shift, widening = (x[0].mean(0) - x[1].mean(0) for x in (self.learnt, abs(self.learnt)))
        chosen = np.union1d(*(np.argsort(-abs(x))[:_ELEMENTS_TESTED] for x in (shift, widening)))
        names = [f"element {list(map(int, np.unravel_index(i, self.shape)))}" for i in chosen]
        yield _Scores(self.key, names, self._values[:, :, chosen], self._slack[chosen])

        even = np.ones_like(shift)
        for name, deviations, weights in [
            ("its mean deviation", self.tested, even),
            ("its mean absolute deviation", abs(self.tested), even),
            ("a weighted mean of its deviations", self.tested, shift),
            ("a weighted mean of its absolute deviations", abs(self.tested), widening),
        ]:
            weights = weights / (abs(weights).sum() or 1)
            slack = float(abs(weights) @ self.deviation_slack)
            yield _Scores(self.key, [name], (deviations @ weights)[:, :, None], slack)

    def corner(self) -> np.ndarray:
        """The first elements, and their neighbours along each axis."""
        steps = [math.prod(self.shape[axis + 1 :]) for axis in range(len(self.shape))]
        near = np.union1d(np.arange(32), np.add.outer(np.array(steps, int), np.arange(8)))
        return near[near < math.prod(self.shape)]


def _finite(values: np.ndarray) -> np.ndarray:
    """In the same order, with NaN last."""
    return np.where(np.isnan(values), 2 * _HUGE, np.clip(values, -_HUGE, _HUGE))


def _dependence(leaves: list[_Leaf]) -> Iterator[_Scores]:
    """Products of pairs of elements. They show a draw that is shared where two are due."""
    if not leaves:
        return
    share = max(_PAIRED // len(leaves), 1)
    picks = [(leaf, i) for leaf in leaves for i in leaf.corner()[:share]]
    learnt = np.stack([leaf.learnt[:, :, i] for leaf, i in picks], 2)
    tested = np.stack([leaf.tested[:, :, i] for leaf, i in picks], 2)
    weights = np.triu(learnt[0].T @ learnt[0] - learnt[1].T @ learnt[1], 1)
    if not (largest := abs(weights).max()):
        return
    weights = np.where(abs(weights) > 0.6 * largest, weights, 0)
    weights /= abs(weights).sum()
    slack = np.array([leaf.deviation_slack[i] for leaf, i in picks])
    yield _Scores(
        picks[int(abs(weights).max(0).argmax())][0].key,
        ["a measure of how it varies with other elements"],
        ((tested @ weights) * tested).sum(2, keepdims=True),
        2 * float((abs(weights).sum(0) + abs(weights).sum(1)) @ slack),
    )


def _evidence(values: np.ndarray, slack: np.ndarray | float) -> np.ndarray:
    """For each score, the log likelihood ratio of the threshold that best parts the sides."""
    count = values.shape[1]
    passed = np.arange(1, 2 * count + 1)[:, None]
    best = np.zeros(values.shape[2])
    for low, high in values, values[::-1]:
        # Ties and rounding are counted against the side that is suspected of being higher.
        order = np.argsort(-np.concatenate([low, high - slack]), axis=0, kind="stable")
        highs = np.cumsum(order >= count, axis=0)
        lows = passed - highs
        ratio = _imbalance(highs, lows) + _imbalance(count - highs, count - lows)
        best = np.maximum(best, ratio.max(0, initial=0, where=highs > lows))
    return best


def _imbalance(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    half = np.maximum((a + b) / 2, 0.5)
    total: np.ndarray = a * np.log(np.maximum(a, 1) / half) + b * np.log(np.maximum(b, 1) / half)
    return total
