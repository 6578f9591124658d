"""Lists of steps that conditions choose, and lists inside lists of run-time length."""

import ch2o

import numpy as np
import pytest

from language.programs import Programs, calls_of
from support import assert_matches

program = Programs()


class Scale:
    def __init__(self, factor):
        self.factor, self.calls = factor, 0

    def __call__(self, x):
        self.calls += 1
        return x * self.factor + self.calls


def chosen(n, t, flag):
    steps = []
    if n > 0:
        steps.append(Scale(n))
        if t > 1:
            steps.append(abs)
    steps.append(Scale(2))
    if flag:
        steps += [Scale(t), lambda x: x - n]
    else:
        steps.append(Scale(-1))
    return steps


@program
def steps_keep_their_state(x, n, t, flag, k):
    steps = chosen(n, t, flag)
    for _ in range(k):
        for step in steps:
            x = step(x)
    has_new = Scale(1) in chosen(n, 0, flag)
    return x, len(steps), has_new, any(isinstance(step, Scale) for step in steps)


@program
def steps_are_copied_and_left_early(x, n, t, flag):
    steps = [abs]
    steps.extend(chosen(n, t, flag))
    for step in steps:
        x = step(x)
        if x.sum() > 30:
            break
    else:
        x = -x
    return x


@program
def steps_are_indexed(x, n, t, flag):
    steps = chosen(n, t, flag)
    return steps[0](x), len(steps[1:])


@program
def steps_are_numbered(x, n):
    steps = [abs]
    if n > 1:
        steps.append(Scale(3))
    for i, step in enumerate(steps):
        x = step(x) + i
    return x


@program
def steps_grow_while_they_run(x, n):
    steps = []
    if n > 1:
        steps.append(Scale(3))
    for step in steps:
        x = step(x)
        if step is not abs:
            steps.append(abs)
    return x


@program
def steps_are_chosen_in_a_loop(x, ns):
    steps = []
    for number in ns:
        if number > 1:
            steps.append(Scale(number))
    for step in steps:
        x = step(x)
    return x


@program
def steps_are_chosen_on_one_path(x, n, t, flag):
    steps = chosen(n, t, False) if flag else [abs]
    for step in steps:
        x = step(x)
    return x


@program
def an_inner_list_is_extended(m, ns, k):
    buckets = [[] for _ in range(k)]
    for i, row in enumerate(m):
        parts = [{"row": row, "number": number} for number in ns if number > i]
        buckets[i % k] += parts
    return [sum(part["row"].sum() * part["number"] for part in each) + 0.5 > 3 for each in buckets]


@program
def rows_that_held_none_become_an_array(k, n):
    rows = [[1, None, 5].copy() for _ in range(k)]
    for i in range(len(rows)):
        rows[i][1] = i
        if rows[i][-1] != n:
            rows[i].append(n)
        rows[i] = [each for each in rows[i] if each is not None]
    return np.array(rows)


@program
def run_time_sets_are_compared(ns, n):
    some, few = set(ns), {n, 2}
    return few.issubset(some), some.issuperset(few), {7}.isdisjoint(some), {1, 2}.issubset(ns)


test_programs = program.test()


def test_chosen_steps_need_no_loop():
    def run(x, n, t, flag):
        for step in chosen(n, t, flag):
            x = step(x)
        return x

    graph = ch2o.compile_model(run, calls_of(run)[0]).graph
    assert "Loop" not in str(graph)
    assert_matches(run, *calls_of(run))


def closures_cross_two_joins(x, n, t, flag):
    for step in chosen(n, t, flag) if t > 0 else [abs]:
        x = step(x)
    return x


def test_a_list_of_closures_whose_variables_would_be_lost_is_refused():
    with pytest.raises(ch2o.CompileError, match="functions or iterators"):
        ch2o.compile_model(closures_cross_two_joins, calls_of(closures_cross_two_joins)[0])


class Total:
    def __init__(self):
        self.value = 0


def added(total, number):
    total = Total() if total is None else total
    total.value += number
    return total


def an_object_is_kept_or_made_anew(ns):
    first = last = added(None, 1)
    for i, number in enumerate(ns):
        last = added(None if number > 4 else last if i else first, number)
    return first.value, last.value


def test_an_object_that_only_some_paths_replace_keeps_its_identity():
    assert_matches(an_object_is_kept_or_made_anew, *calls_of(an_object_is_kept_or_made_anew))
