"""Slices of sorts and of windows, which compute only what is kept."""

import ch2o

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from support import assert_matches, floats, nodes

TIES = np.array([1, np.nan, 3, 3, -np.inf, np.nan, np.inf, 0, 1, 3] * 4, "f")
VECTORS = [floats(9), TIES, TIES[:3], TIES[:1], TIES[:0]]


def order(x):
    return np.argsort(x, kind="stable")


def sorts_everything(proto):
    """Whether some `TopK` takes its count straight from a size."""
    makers = {node.output[0]: node.op_type for node in nodes(proto)}
    return any(makers[n.input[1]] == "Shape" for n in nodes(proto) if n.op_type == "TopK")


@pytest.mark.parametrize(
    "function",
    [
        lambda x, k: order(-x)[:5],
        lambda x, k: (order(x)[:k], np.sort(x)[:k]),
        lambda x, k: order(x)[-k:],
        lambda x, k: order(x)[::-1][:k],
        lambda x, k: order(x)[::-1][-3:],
        lambda x, k: order(x)[: -k - 1 : -1],
        lambda x, k: order(x)[4:k:-2],
        lambda x, k: order(x)[2] + order(x)[-2],
        lambda x, k: x[order(x)][1:k],
        lambda x, k: order(np.stack([x, -x]))[1:, -k:],
    ],
)
def test_only_the_end_of_a_sort_is_found(function):
    calls = [(x, k) for x in VECTORS for k in (3, 0, 1, -2, 50, -50, 2**61)]
    assert not sorts_everything(assert_matches(function, *calls, tolerance=0))


def test_a_sort_that_is_also_read_whole_is_made_once():
    proto = assert_matches(lambda x: (order(x)[:2], np.sort(x)), *zip(VECTORS))
    assert sorts_everything(proto) and sum(n.op_type == "TopK" for n in nodes(proto)) == 1


def test_a_bound_that_is_computed_between_two_readers():
    def function(x):
        best = order(x)[:2]
        return best, np.sort(x)[: best.sum() % 3]

    assert_matches(function, *zip(VECTORS))


def gathers_last(proto):
    """Whether no `Slice` comes after the last gather."""
    ops = [node.op_type for node in nodes(proto) if node.op_type in ("Slice", "GatherElements")]
    return ops[-1] == "GatherElements"


@pytest.mark.parametrize("step", [3, -2])
def test_frames_that_are_skipped_are_not_gathered(step):
    def function(x, start):
        return sliding_window_view(x, 4)[start::step]

    calls = [(x, start) for x in [*VECTORS, floats(4)] for start in (0, 2, -3, 99)]
    assert gathers_last(assert_matches(function, *calls, tolerance=0))


def test_patches_of_an_image():
    def function(image):
        return sliding_window_view(image, (2, 3))[::2, 1::3, :, ::2]

    assert_matches(function, *zip([floats(7, 9), floats(2, 3), floats(1, 9), floats(3, 3)]))


@pytest.mark.parametrize(
    "function",
    [
        lambda x, n: x[np.arange(n)[:, None] + np.arange(2)][:1],
        lambda x, n: x[np.arange(len(x))[:, None] + np.arange(n - 2)][:1],
        lambda x, n: x[order(np.ones(n))][:1],
    ],
)
def test_an_index_that_is_dropped_still_fails(function):
    assert_matches(function, (floats(5), 3), (floats(5), 5), (floats(5), 6))


def test_the_passes_are_optional():
    proto = ch2o.compile_model(lambda x: order(x)[:2], [TIES], optimize=False)
    assert sorts_everything(proto)
