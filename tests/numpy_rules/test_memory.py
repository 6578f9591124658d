"""Strides, flags, buffers and `as_strided`."""

import ch2o_runtime

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided

from support import assert_matches, floats, refusal

MATRICES = [(floats(*shape),) for shape in [(4, 6), (7, 5), (5, 9)]]


def test_strides_and_flags_of_views():
    def model(x):
        views = x, x.T, x[1:], x[:, 1:], x[::-2, ::2], x[1], x[:, 1], x.astype(float), x.T.copy()
        flags = [(v.flags.c_contiguous, v.flags["F"], v.flags["WRITEABLE"]) for v in views]
        return [v.strides for v in views], flags, np.broadcast_to(x, x.shape).flags.writeable

    assert_matches(model, *MATRICES)


def test_buffer_and_ownership():
    def model(x):
        y = x[x > 0]
        shared = np.may_share_memory(x, y), np.shares_memory(y, y), y.base is None
        return x.data.shape, x.T.data.ndim, y.data.nbytes, x.data.contiguous, shared

    assert_matches(model, *MATRICES, (-np.ones((2, 2), np.float32),))


def test_as_strided_reads_the_memory_of_the_base():
    def model(x):
        (m, n), (down, across) = x.shape, x.strides
        y = x.copy()
        patches = as_strided(y, (m - 1, n - 2, 2, 3), y.strides * 2)
        y[1] = 7
        return (
            patches,
            as_strided(x[1:, 2], [2, 3], [down, across]),  # it goes outside the view
            as_strided(x[-1, ::-1], (n, 2), (-across, 0), writeable=False),
            as_strided(x.T),
            as_strided(x, (0, 3), (1000, 1000)),
            as_strided(np.arange(5)[1:], (2, 2), (8, 16)),
        )

    assert_matches(model, *MATRICES)


def test_as_strided_never_reads_outside():
    def model(x, count, step):
        return as_strided(x, (count,), (step,))

    compiled = ch2o_runtime.load(assert_matches(model, (floats(5), 3, 8), (floats(0), 0, 4)))
    for count, step in (4, 8), (2, -4), (2, 2):
        with pytest.raises(ch2o_runtime.Error, match="outside"):
            compiled(floats(5), count, step)


def test_column_order_keeps_values_and_copies():
    def model(x):
        made = np.zeros(x.shape, order="F"), x.copy("F"), np.array(x, order="F"), x.astype(int, "F")
        for y in made:
            y.reshape(-1)[0] = 5  # a copy, so it is lost
        return x, np.asfortranarray(x[0, 0]), np.asarray_chkfinite(x, order="F")

    assert_matches(model, *MATRICES, (np.float32([[1, np.inf]]),))


def test_what_is_computed_from_slices_is_contiguous():
    table = np.arange(12.0).reshape(3, 4)

    def model(x):
        y = x[::-1, 1:] * table[1:, None][0, :, :1]
        y.reshape(-1)[2] = 7  # a view, so it is kept
        return y, y.strides

    assert_matches(model, *MATRICES)


def test_the_handling_of_floating_point_errors_can_be_read():
    def model(x):
        with np.errstate(over="ignore"):
            inside = np.geterr()
        return inside, np.geterr()

    assert_matches(model, MATRICES[0])
    assert "beside" in refusal(lambda x: (np.geterr(), np.seterr(all="ignore")), MATRICES[0])


def test_an_array_may_be_made_read_only():
    def model(x, writes=False):
        y = x + 1
        y.setflags(write=False)
        if writes:
            y[0] = 0
        return y

    assert_matches(lambda x: model(x), *MATRICES)
    assert "read-only" in refusal(lambda x: model(x, True), MATRICES[0])


def write_to_overlap(x):
    as_strided(x, (2, 2), (4, 4))[0] = 1


def write_through_columns(x):
    y = np.zeros(x.shape, order="F")
    y.reshape(-1)[0] = 5
    return y


@pytest.mark.parametrize(
    "model, said",
    [
        (write_to_overlap, "may hold one element twice"),
        (write_through_columns, "may share memory"),
        (lambda x: (x.T + 1).strides, "lies in memory"),
        (lambda x: np.stack([x.T for _ in x]).strides, "lies in memory"),
        (lambda x: np.nanquantile(x, [0.1, 0.9], 1).strides, "lies in memory"),
        (lambda x: x.copy("F").flags.c_contiguous, "lies in memory"),
        (lambda x: as_strided(x.T + 1, (2,), (4,)), "lies in memory"),
        (lambda x: np.may_share_memory(x, x[1:]), "share memory"),
        (lambda x: x[0].base is x, "owns"),
        (lambda x: x.data[0, 0], "cannot be compiled"),
        (lambda x: np.asarray(x.data), "memoryview"),
    ],
)
def test_what_is_not_known_is_refused(model, said):
    assert said in refusal(model, MATRICES[0])


def test_the_stride_of_a_new_axis_is_not_guessed():
    def model(x, width):
        column = x[:, None]
        return np.lib.stride_tricks.as_strided(column, (len(x) // 2, width), column.strides)

    assert_matches(lambda x: model(x, 1), [np.arange(4.0)], [np.arange(7.0)])
    assert "one element" in refusal(lambda x: model(x, 2), [np.arange(4.0)])


def test_the_imaginary_part_of_real_numbers_is_read_only_and_shares_nothing():
    def model(x, n):
        y = x = x.copy()
        for _ in range(n):
            y = y.imag
        x[...] = 1
        return y

    def writing(x, n):
        if n:
            x.imag[0] = 1
        return x

    calls = [(np.full(size, 2.0), n) for size, n in [(3, 0), (1, 1), (2, 3)]]
    assert_matches(model, *calls)
    assert_matches(writing, *calls)
