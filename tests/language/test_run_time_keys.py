"""Dicts whose keys are known only at run time."""

import copy
from collections import Counter, OrderedDict, defaultdict

import ch2o
import ch2o_runtime

import numpy as np
import pytest

from language.programs import Programs, calls_of, vec
from support import assert_matches, nodes

program = Programs()
MERGES = {(i, j): 10 * i + j for i in range(-9, 30) for j in range(5) if i != j}


@program
def counted_by_numpy_scalars(x):
    counts = defaultdict(int)
    for v in x:
        counts[v] += 1
    return dict(counts), list(counts.items()), 4 in counts, 2 in counts.values(), bool(counts)


@program
def majority_vote(ns):
    votes = Counter(ns)
    return max(votes, key=votes.get), votes[99], votes.most_common(2)


@program
def grouped_in_lists(ns):
    groups = {}
    for i, n in enumerate(ns):
        groups.setdefault(n % 2, []).append(i * 2.0)
    return [sum(group) / len(group) for _, group in sorted(groups.items())]


@program
def arrays_are_added_in_place(m):
    sums = defaultdict(lambda: np.zeros(2))
    for row in m:
        sums[int(row[0]) % 2] += row
    return dict(sums)


@program
def records_are_changed_in_place(ns):
    tracks = {}
    for i, n in enumerate(ns):
        if n not in tracks:
            tracks[n] = {"hits": 0, "last": -1}
        tracks[n]["hits"] += 1
        tracks[n]["last"] = i
    for track in tracks.values():
        track["hits"] *= 2
    return tracks


@program
def nested_and_keyed_by_tuples(ns):
    pairs, followers = defaultdict(int), defaultdict(lambda: defaultdict(int))
    for a, b in zip(ns, ns[1:]):
        pairs[a, b] += MERGES.get((a, b), -1)
        followers[a][b] += 1
    return dict(pairs), {key: dict(inner) for key, inner in followers.items()}


@program
def keyed_by_prefixes(ns):
    seen, prefix = {(): 0}, ()
    for n in ns:
        prefix = prefix[:-1] if n < 0 else (*prefix, n)
        seen[prefix] = seen.get(prefix, 0) + 1
    return seen


@program
def keys_are_removed(ns):
    table = {0: 1.0, 7: 2.0}
    for n in ns:
        if n in table:
            del table[n]
        else:
            table[n] = 3.0
    return table.pop(7), table.pop(3, None), table


@program
def equal_keys_of_other_types(x):
    table = {0.1: 1, "a": 2, None: 3, 4: 5}
    for v in x:
        table[v] = 7
    table[np.float32(0.1)] = 9
    return list(table), table[0.1], table["a"], table.get(True), table.get(4.0)


@program
def a_narrow_float_is_another_key(t):
    return {0.1: 1, 0.5: 2}.get(np.float32(t / 5), 0), {0.5: 2}.get(np.float32(t), 0)


@program
def size_changes_during_iteration(ns):
    counts = Counter(ns)
    for key in counts:
        counts[abs(key)] /= 2
    return dict(counts)


@program
def copied_and_compared(ns):
    table = {n: [n] for n in ns}
    deep, wider, cleared = copy.deepcopy(table), {**table, 7: [2]}, table.copy()
    cleared.clear()
    return table == deep, table == wider, wider, cleared


@program
def number_arguments_are_not_pinned(n, k):
    table = {n: 1, k: 2}
    table[3] = 5
    return table, {(0, 1): n, "k": k}


test_matches_python = program.test()


class Recent:
    def __init__(self):
        self.rows = OrderedDict()

    def __call__(self, k, y):
        if k in self.rows:
            self.rows.move_to_end(k)
        else:
            self.rows[k] = y * 2
        if len(self.rows) > 2:
            self.rows.popitem(last=False)
        return self.rows[k], list(self.rows)


@pytest.mark.parametrize("target", ["default", "portable"])
def test_as_state(target):
    assert_matches(Recent(), *calls_of(Recent()) * 2, stateful=True, target=target)


def test_more_sets_of_static_keys_than_a_choice_holds():
    def positive(x):
        return {i: x[i] for i in range(7) if x[i] > 0}

    assert_matches(positive, [vec(1, -1, 1, 1, -1, 0, 2)], [-np.ones(7, np.float32)])


def test_a_large_table_of_tuples_is_not_searched_key_by_key():
    assert len(nodes(assert_matches(lambda a, b: MERGES[a, b], [3, 1], [1, 1], [-9, 4]))) < 50


def pinned(function, *example):
    return ch2o_runtime.load(ch2o.compile_model(function, example)).signature["pins"]


def test_a_key_is_pinned_if_the_dict_needs_that():
    def scaled(x, n):
        return x * len("{}".format({n: 1}))

    assert [pin["input"] for pin in pinned(scaled, vec(1), 12)] == ["n"]


def test_a_table_that_the_model_keeps_by_size_stays_static():
    ramps = {}

    def ramped(x):
        return x * ramps.setdefault(len(x), np.arange(len(x)))

    assert [pin["what"] for pin in pinned(ramped, vec(1, 2))] == ["axis"]


def test_nan_as_a_key_fails_the_run():
    compiled = ch2o_runtime.load(ch2o.compile_model(counted_by_numpy_scalars, [vec(1)]))
    with pytest.raises(ch2o_runtime.Error, match="NaN as a key"):
        compiled(vec(np.nan))
