"""Random nodes are independent of each other, follow their distributions, and differ by process."""

import multiprocessing

import ch2o
import ch2o_runtime
from ch2o.graph.ir import INT64, Type
from ch2o.tensor import control, ops
from ch2o.tensor.core import node

import numpy as np
import onnxruntime
import pytest
from scipy import stats

from backend.graphs import answer, build, run

ZEROS = np.zeros(4000, np.float32)


def drawn(op, like, **attributes):
    return node(op, [like], like.value.type, **attributes)


def in_two_branches(x, flag):
    """onnxruntime gives these two nodes one seed, as each is the first of its graph."""
    draws = [control.cond(flag, lambda: [drawn("RandomUniformLike", x)], lambda: [x]) for _ in "ab"]
    return ops.stack([each for (each,) in draws], 0)


def test_draws_in_two_subgraphs_are_independent():
    a, b = run(in_two_branches, ZEROS, np.array(True))
    assert abs(np.corrcoef(a, b)[0, 1]) < 0.1


def test_the_seed_changes_more_than_a_shift():
    model, _ = build(in_two_branches, ZEROS, np.array(True))
    results = []
    for seed in 1, 2:
        onnxruntime.set_seed(seed)
        results.append(answer(model, ZEROS, np.array(True)))
    (a, b), (c, d) = results
    for change in a - c, (a - b) - (c - d):
        assert stats.kstest(change % 1, "uniform").pvalue > 1e-6


@pytest.mark.parametrize(
    ("op", "attributes", "law"),
    [
        ("RandomUniformLike", {"low": 2.0, "high": 5.0}, stats.uniform(2, 3)),
        ("RandomNormalLike", {"mean": 2.0, "scale": 5.0}, stats.norm(2, 5)),
        ("RandomNormal", {"shape": [len(ZEROS)]}, stats.norm()),
    ],
)
def test_attributes_shape_the_distribution(op, attributes, law):
    def twice(x):
        operands = [x] if op.endswith("Like") else []
        return ops.concat([node(op, operands, x.value.type, **attributes) for _ in "ab"], 0)

    assert stats.kstest(run(twice, ZEROS), law.cdf).pvalue > 1e-6


def test_classes_are_drawn_by_their_scores():
    def twice(x):
        options = {"sample_size": 4000, "dtype": INT64}
        return ops.concat(
            [node("Multinomial", [x], Type(INT64, (1, 4000)), **options) for _ in "ab"], 0
        )

    chances = np.float32([0.1, 0.6, 0.3])
    a, b = run(twice, np.log(chances)[None])
    pairs = np.bincount(a * 3 + b) / len(a)
    np.testing.assert_allclose(pairs, np.outer(chances, chances).ravel(), atol=0.05)


def first_draws(model):
    return tuple(ch2o_runtime.load(model, threads=1)(3))


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
def test_forked_workers_draw_differently():
    model = ch2o.compile_model(lambda n: np.random.rand(n), [3]).SerializeToString()
    assert first_draws(model) == first_draws(model)  # as the manual says of one process
    context, found = multiprocessing.get_context("fork"), set()
    results = context.SimpleQueue()
    for _ in range(2):
        worker = context.Process(target=lambda: results.put(first_draws(model)))
        worker.start()
        worker.join(60)
        assert worker.exitcode == 0
        found.add(results.get())
    assert len(found - {first_draws(model)}) == 2
