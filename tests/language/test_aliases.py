"""Changes to objects that are one and the same on some runs only."""

import copy
import dataclasses

import numpy as np

from language.programs import Programs, vec
from support import assert_matches

program = Programs()


@program
def one_of_two_arrays_is_changed(x, flag):
    a, b = x + 1, x + 2
    (a if flag else b)[:] = 0
    return a, b


@program
def a_stored_array_is_changed_on_later_trips(x, k):
    h, kept = x + 0, []
    for i in range(k):
        h += 1
        kept.append(h)
        h = h * 2 if i % 2 else h
    return np.stack(kept)


@program
def views_that_overlap_in_part(y, n, flag):
    whole = np.concatenate([y, y, y])
    left = whole[n:][::-1] if flag else y * 3
    right = whole[::2] if n else whole.copy()
    left += 10
    right[-1] = -7
    return whole, left, right


@program
def a_sum_starts_as_a_row_of_its_table(m, k):
    table = np.concatenate([m, np.ones((1, 2), np.float32)])
    total = table[0]
    for t in range(k - 1):
        table[t % len(table)] *= 2
        total = total + table[-1] if t else total
    return total, table


@program
def objects_of_different_trips_are_told_apart(k, n):
    made = []
    for i in range(k):
        for _ in range(k):
            made.append({"count": i})
            made.append(made[-1] if i % 2 else made[0])
    made[n % len(made)]["count"] += 10
    return [each["count"] for each in made]


@program
def items_of_an_argument_are_told_apart(xs, n):
    chosen = [x + 0 for x in xs[:1]] + xs[::-1] + xs
    for x in chosen[n:]:
        x += 1
    return chosen


@program
def an_option_that_is_not_taken_is_no_alias(ns, n):
    rows = [[each] for each in ns]
    spare = {"rows": rows[::-1]} if n > 1 else None
    for row in rows + rows[:1]:
        row.append(n)
    return [sum(row) for row in (spare["rows"] if spare else rows)]


@program
def identity_is_tested_at_run_time(ns, k):
    records = [{"n": n % 2} for n in [0, *ns]]
    best = records[k % len(records)]
    return [record is best for record in records + records]


@program
def a_view_of_a_constant_that_equals_its_parent(t):
    square, ones = np.eye(2), np.ones(3)
    square.T[0, 1] = t
    ones[::-1][0] = t
    backwards, counted = np.zeros(3), np.arange(4.0).reshape(2, 2) + t
    backwards[::-1] = ones
    counted.reshape(-1)[1] = 9
    return square, ones, backwards, counted


@program
def one_of_two_equal_arrays_is_passed_through(k):
    a, b = np.ones(3), np.ones(3)
    chosen = np.asarray([a, b][k % 2])
    chosen += k
    return a, b


@program
def an_item_is_appended_to_its_own_list(ns, k):
    records = [{"n": n} for n in [k, *ns]]
    records.append(records[0])
    records[0]["n"] += 10
    return [record["n"] for record in records]


@program
def items_change_while_their_tuple_is_iterated(ns):
    rows = tuple([n] for n in ns) * 2
    for row in rows:
        row.append(1)
    return [sum(row) for row in rows]


@program
def one_list_twice(ns, k):
    buckets = [[0]] * k
    buckets[0] += ns
    return len(buckets[-1])


@program
def one_array_in_two_lists(y, k):
    buckets = [[y + 1] for _ in range(k)]
    buckets[0] += buckets[-1]
    buckets[0][-1] += 1
    return buckets[-1][0]


@program
def a_deep_copy_shares_what_its_original_does(ns, k):
    rows = [[n] for n in [k, *ns]] * 2
    first, copies = copy.deepcopy((rows[k % len(rows)], rows))
    first.append(k)
    return [len(row) for row in rows + copies]


@program
def copies_may_be_one_object(n):
    first = [1]
    a, b = copy.deepcopy((first, first if n else [2]))
    a.append(3)
    return b


@program
def a_record_that_holds_an_array_matches_itself(m):
    records = [(i, row + 1) for i, row in enumerate(m)]
    if records:
        records.remove(max(records, key=lambda record: float(record[1].sum())))
    return [i for i, _ in records]


@program
def lists_in_lists_in_lists(ns, k):
    kept, dropped = [[[0]] for _ in range(k)], [[[1]] for _ in range(k)]
    for n in ns:
        (kept[n % k] if n > 1 else dropped[-1]).append([n])
    return [sum(map(sum, group)) for group in kept + dropped]


@dataclasses.dataclass
class Hypothesis:
    score: float
    tokens: list
    states: list

    def __lt__(self, other):
        return self.score > other.score


@program
def beam_search_over_objects(m, k):
    beam, ended = [Hypothesis(0.0, [0], [np.zeros(2, np.float32)])], []
    for row in m:
        grown = []
        for hyp in beam:
            for token in range(2):
                new = Hypothesis(hyp.score + float(row[token]), hyp.tokens[:], hyp.states[:])
                new.tokens.append(token)
                new.states[0] = new.states[0] + row
                grown.append(new)
        beam = sorted(grown)[:k]
        for hyp in beam:
            if hyp.tokens[-1] and hyp.score > 2:
                hyp.score += 0.5 * len(hyp.tokens)
                hyp.tokens.append(9)
                ended.append(hyp)
        beam = [hyp for hyp in beam if hyp.tokens[-1] != 9]
    best = max(ended or beam, key=lambda hyp: hyp.score)
    return best.score, best.tokens, best.states[0], len(ended)


test_matches_python = program.test()


class Tracker:
    def __init__(self):
        self.tracks, self.found = [{"place": 0.0, "age": 0}], []

    def __call__(self, places):
        for track in self.tracks:
            track["age"] += 1
        for place in places.tolist():
            near = [track for track in self.tracks if abs(track["place"] - place) < 1]
            if near:
                near[0].update(place=place, age=0)
                self.found = self.found[-2:] + near[:1]
            else:
                self.tracks = self.tracks + [{"place": place, "age": 0}]
        return [track["age"] for track in self.tracks + self.found]


def test_objects_in_the_state_stay_one_from_call_to_call():
    calls = [vec(0.5, 4)], [vec(4.5, 4.25)], [vec()], [vec(9, 1)], [vec(9)]
    assert_matches(Tracker(), *calls, stateful=True)


class Batches:
    def __init__(self):
        self.kept = []

    def __call__(self, x):
        self.kept.append([x * each for each in x])
        return sum(len(item) for batch in self.kept for item in batch)


def test_the_state_may_hold_lists_of_lists_of_arrays():
    assert_matches(Batches(), [vec(1, 2)], [vec()], [vec(3, 4, 5)], stateful=True)
