"""Compares a model that draws random numbers with its graph, in distribution."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from ch2o.backend.saving import graphs
from ch2o.testing.comparison import Comparison, compare, flatten, is_numeric
from ch2o.testing.stepping import reads

import numpy as np
import onnx

SAMPLES = 40
_STANDARD_ERRORS = 7  # so far apart by chance less than once in a million comparisons
_RANDOM_OPS = {
    "Bernoulli",
    "Dropout",
    "Multinomial",
    "RandomNormal",
    "RandomNormalLike",
    "RandomUniform",
    "RandomUniformLike",
}


def random_outputs(model: onnx.ModelProto) -> list[str]:
    """The outputs that may depend on a random draw."""
    tainted: set[str] = set()
    for node in model.graph.node:
        inner = [graph for each in node.attribute if each.HasField("g") for graph in graphs(each.g)]
        ops = {node.op_type, *(each.op_type for graph in inner for each in graph.node)}
        if ops & _RANDOM_OPS or tainted and reads(node) & tainted:
            tainted.update(node.output)
    return [output.name for output in model.graph.output if output.name in tainted]


def compare_samples(
    wanted: Sequence[Any], given: Sequence[Any], tolerance: float, floor: float
) -> Iterator[Comparison]:
    """Leaves that never vary must be equal; the others must have like moments."""
    wants, gots = ([dict(flatten(sample)) for sample in side] for side in (wanted, given))
    for where in wants[0]:
        if not all(where in sample for sample in wants):
            continue  # the structure itself is random here
        want = [sample[where] for sample in wants]
        got = [sample[where] for sample in gots if where in sample]
        if not got:
            yield Comparison(where, None, "the graph never gives it")
        elif not all(map(is_numeric, want + got)):
            if len(set(map(repr, want))) == 1:
                yield from compare(want[0], got[0], where=where)
        else:
            yield _compare_leaf(want, got, tolerance, floor, where)


def _compare_leaf(
    want: list[Any], got: list[Any], tolerance: float, floor: float, where: str
) -> Comparison:
    (direct,) = compare(want[0], got[0], tolerance, floor, where)
    shapes = [{np.shape(sample) for sample in side} for side in (want, got)]
    other_shape = len(shapes[0]) == 1 and not shapes[0] & shapes[1]
    other_dtype = np.asarray(want[0]).dtype != np.asarray(got[0]).dtype
    if other_shape or other_dtype or _is_constant(want) and _is_constant(got):
        return direct
    with np.errstate(all="ignore"):
        for (name, ours), theirs in zip(_moments(want).items(), _moments(got).values()):
            noise = np.sqrt(ours.var() / len(ours) + theirs.var() / len(theirs))
            rounding = tolerance * max(abs(ours.mean()), abs(theirs.mean())) + floor
            if abs(ours.mean() - theirs.mean()) > _STANDARD_ERRORS * noise + rounding:
                problem = f"its {name} is {theirs.mean():.4g}, and Python's {ours.mean():.4g}"
                return Comparison(where, None, f"is random, but {problem}")
    return Comparison(where)


def _is_constant(samples: list[Any]) -> bool:
    return all(np.array_equal(samples[0], sample, equal_nan=True) for sample in samples)


def _moments(samples: list[Any]) -> dict[str, np.ndarray]:
    """Some statistics of each sample."""
    flat = [np.ravel(sample).astype(np.float64) for sample in samples]
    same_size = len({len(each) for each in flat}) == 1
    centre = np.mean(flat, axis=0) if same_size else 0.0

    def means(arrays: Any) -> np.ndarray:
        return np.array([each.sum() / max(each.size, 1) for each in arrays])

    return {
        "size": np.array([each.size for each in flat], np.float64),
        "mean": means(flat),
        "mean square": means(each**2 for each in flat),
        "variance": means((each - centre) ** 2 for each in flat),
    }
