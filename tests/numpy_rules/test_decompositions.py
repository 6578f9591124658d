"""Decompositions: their accuracy on hard matrices, and how `verify` treats their signs."""

import ch2o
import ch2o_runtime

import numpy as np
import pytest
from numpy.linalg import eigh

from support import assert_matches, floats


def hard_matrices(height, width):
    a, count = floats(height, width, dtype=float), min(height, width)
    u, _, vh = np.linalg.svd(a, full_matrices=False)
    spectra = np.logspace(0, -18, count), np.ones(count), np.arange(count) % 2.0
    yield from (u * values @ vh for values in spectra)
    yield from (a, a * 1e200, a * 1e-200, a * 0, np.ones_like(a), np.eye(height, width))
    yield 1 / (np.arange(height)[:, None] + np.arange(width) + 1)


def assert_tiny(error, scale=1):
    assert np.abs(error).max(initial=0) <= 1e-13 * np.abs(scale).max(initial=0)


def test_svd_and_qr_are_as_accurate_as_lapacks():
    def factors(a):
        return np.linalg.svd(a), np.linalg.qr(a, "complete")

    compiled = ch2o_runtime.load(ch2o.compile_model(factors, [np.eye(3, 2)]))
    for height, width in (1, 1), (7, 7), (24, 24), (30, 5), (4, 9), (0, 3), (3, 0):
        for a in hard_matrices(height, width):
            (u, s, vh), (q, r) = compiled(a)
            assert_tiny(s - np.linalg.svd(a, compute_uv=False), s)
            assert_tiny(u[:, : len(s)] * s @ vh[: len(s)] - a, s)
            assert_tiny(q @ r - a, s)
            assert not np.tril(r, -1).any()
            for factor in u, vh, q:
                assert_tiny(factor.T @ factor - np.eye(len(factor)))


def test_eigh_is_as_accurate_as_lapacks():
    compiled = ch2o_runtime.load(ch2o.compile_model(lambda a: np.linalg.eigh(a), [np.eye(2)]))
    for order in 0, 1, 2, 7, 24:
        q = np.linalg.qr(floats(order, order, dtype=float))[0]
        for a in (*hard_matrices(order, order), q * (np.arange(order) % 3 - 1) @ q.T):
            values, vectors = compiled(a)
            assert_tiny(values - np.linalg.eigvalsh(a), values)
            assert_tiny(np.tril(vectors * values @ vectors.T - a), values)
            assert_tiny(vectors.T @ vectors - np.eye(order))
    with pytest.raises(ch2o_runtime.Error, match="does not converge"):
        compiled(np.full((2, 2), np.nan))


def test_stacks_of_matrices():
    def model(a):
        u, s, vh = np.linalg.svd(a, full_matrices=False)
        square = a @ a.swapaxes(-1, -2)
        vectors = np.linalg.eigh(square, "U").eigenvectors
        norms = [np.linalg.norm(a, order, (2, 1), True) for order in (2, -2, "nuc")]
        signed = tuple(np.linalg.qr(a)), tuple(np.linalg.slogdet(a[..., :2, :2]))
        return u @ vh, s, abs(vectors[..., -1]), np.linalg.pinv(a), norms, signed

    assert_matches(model, (floats(2, 4, 3),), (floats(3, 2, 5),), (floats(0, 2, 2),))


def test_least_squares_of_any_rank():
    def model(a, b):
        solutions = np.linalg.lstsq(a, b, rcond=None), np.linalg.lstsq(a, b[:, 0], rcond=1e-3)
        return solutions, np.linalg.matrix_rank(a), np.linalg.pinv(a, 1e-10)

    a = floats(6, 3, dtype=float)
    calls = [(x, floats(len(x), 2)) for x in (a, a.T, a[:3], a[:, [0, 1, 1]], a * 0)]
    assert_matches(model, *calls, (a, floats(5, 2)), tolerance=1e-11)


def principal_components(x):
    u, s, _ = np.linalg.svd(x - x.mean(0))
    return x @ eigh(x.T @ x)[1], u, s


def other_components(x):
    u, s, _ = np.linalg.svd(x - x.mean(0))
    return x @ eigh(x.T @ x)[1][:, ::-1], u, s


def test_verify_allows_other_signs_and_bases_and_nothing_else():
    example = [floats(7, 4, dtype=float)]
    graph = ch2o.compile_model(principal_components, example)
    report = ch2o.verify(principal_components, example, graph, generated=0)
    assert report, report
    assert not ch2o.verify(other_components, example, graph, generated=0)
    assert eigh is np.linalg.eigh and eigh.__name__ == "eigh"


def test_a_vector_has_a_rank_but_no_inverse():
    def model(x, inverts):
        return np.linalg.inv(x) if inverts else x * np.linalg.matrix_rank(x, 5)

    vectors = [[0, 2], [0, 0, 0], [], [np.nan, 1]]
    calls = [(np.float32(each), False) for each in vectors]
    assert_matches(model, *calls, (np.float32([1]), True))
    assert_matches(lambda x: np.linalg.matrix_rank(x), *[call[:1] for call in calls])
