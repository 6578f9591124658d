"""Loops shaped like a search for tokens: a special first trip, growing arrays and temporaries."""

import numpy as np

from language.programs import Programs, calls_of
from support import assert_matches, op_types

program = Programs()


@program
def search(x, k):
    tokens, started, finished = x, False, False
    while not finished:
        if started:
            last = tokens[-1:]
            score = last * 2 if len(last) == 1 else np.exp(last)
        else:
            score = np.ones(1, np.float32)
        started = True
        tokens = np.concatenate([tokens, score])
        finished = len(tokens) > k + 2
    return tokens


@program
def first_trip_leaves(x, n):
    first, total = True, 0
    while True:
        total += 1 if first else 10
        first = False
        if n == 0:
            return -total
        if total > n * 7:
            break
    return total + len(x)


@program
def first_trip_inside_a_loop(m, k):
    out = []
    for row in m:
        first, going, h = True, True, row
        while going:
            h = h + 1 if first else h * 2 + 9
            first, going = False, h.sum() < k * 10
        else:
            out.append(h)
    return out


@program
def grows_and_then_empties(y, n):
    h, seen = np.concatenate([y, np.ones(1, np.float32)]), 0
    grows = True
    while n > 0:
        seen += len(h[-1:])
        h = np.concatenate([h, y[:1] * 0, np.ones(1, np.float32)]) if grows else h[:0]
        grows, n = False, n - 1
    return seen, len(h[-1:]) == 1


@program
def sizes_past_a_branch(x, n):
    a = x if len(x) == 1 else x[-1:]
    b = x[-2:] if n > 0 else x[:3]
    c = x if len(x) != 3 else x[:0]
    return len(a) > 1, len(a) == 1, len(b) > 2, len(b) > 3, len(c) == 3, len(c) > 3


@program
def names_that_look_temporary(x, n):
    total, late = 0, 0
    while n > 0:
        step = {"by": n}
        if n % 2:
            kept = n
        if n < 3:
            late = n
        total += step["by"] + kept
        n -= 1
    return total + late + len(x)


test_matches_python = program.test()


def test_later_trips_need_no_branch():
    ops = op_types(assert_matches(search, *calls_of(search)))
    assert "Loop" in ops and "If" not in ops and "Exp" not in ops
