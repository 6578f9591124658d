"""Iterators are lazy, and closures cross branches and loops."""

import collections
import contextlib
import itertools

import chainer
import numpy as np
import pytest

from language.programs import Programs, calls_of
from support import assert_matches, op_types, refusal

program = Programs()


def naturals():
    i = 0
    while True:
        yield i
        i += 1


def logged(items, log):
    for item in items:
        log.append(item)
        yield item
    log.append(-1)


def guarded(log):
    try:
        yield 1
        yield 2
    finally:
        log.append(9)


def batches(items, size):
    batch = []
    for item in items:
        batch.append(item)
        if len(batch) == size:
            yield batch
            batch = []
    if batch:
        yield batch


def walk(depth):
    if depth:
        yield from walk(depth - 1)
        yield depth
        yield from walk(depth - 1)


@program
def buffer_is_yielded_again(x):
    def running():
        total = np.zeros_like(x)
        for _ in range(3):
            total += x
            yield total

    return [weight * total for weight, total in zip((1, 2, 3), running())]


@program
def consumer_changes_what_the_generator_reads(x):
    def doubling():
        h = x + 1
        for _ in range(3):
            h = h * 2
            yield h

    out = []
    for i, h in zip(range(3), doubling()):
        h += i
        out.append(h.sum())
    return out


@program
def generator_reads_what_the_loop_changes(ns):
    gain, total = 1, 0
    for a, b in zip((n * gain for n in ns), ns):
        total, gain = total + a, gain + b
    for b, a in zip(ns, (n * gain for n in (1, 2, 3))):
        total, gain = total + a, gain + b
    return total


@program
def effects_interleave(ns, k):
    log = []
    for a, i, b in zip(logged(ns, log), range(k), logged(naturals(), log)):
        log.append(100 * a + 10 * i + b)
    return log


@program
def item_that_is_not_reached_cannot_fail(ns):
    return [a for _, a in zip(range(1), (8 // (n - 1) for n in ns))]


@program
def endless_generator_is_stepped(x, n):
    numbers = naturals()
    first = next(numbers) + next(numbers)
    return [first + a * i for a, i in zip(x, numbers)], next(numbers)


@program
def generator_is_left_and_taken_up_again(ns):
    chunks, total = batches(ns, 2), 0
    for chunk in chunks:
        total += sum(chunk)
        break
    return total, [len(chunk) for chunk in chunks], next(chunks, None) is None


@program
def batches_beside_another(ns, x):
    return [a * sum(batch) for a, batch in zip(x, batches(ns, 2))]


@program
def recursive_generator_is_stepped(n):
    items = walk(2)
    return next(items) + n, next(items), list(items)


@program
def stepped_generator_uses_every_statement(ns):
    def items():
        seen = 0
        count = lambda: seen
        for n in ns:
            if n == 1:
                continue
            match n:
                case 2:
                    yield count()
                case 5:
                    break
                case _:
                    yield n
            seen += 1
        else:
            yield -count()

    stepped = items()
    return next(stepped), next(stepped, 50), next(stepped, 60)


@program
def rank_changes_between_yields(m, k):
    def stages(h):
        yield h.sum()
        h = h[:, 0]
        yield (h * h).sum()

    return [value + i for i, value in zip(range(k), stages(m))]


@program
def configuration_is_read_at_each_next(x):
    def scaled():
        for _ in range(4):
            yield x * (2 if chainer.config.train else 1)

    items, pairs = scaled(), zip(scaled(), range(2))
    first = next(items)
    with chainer.using_config("train", True):
        return first, next(items), [a for a, _ in pairs]


@program
def suspended_generator_has_not_cleaned_up(n):
    log = []

    def inner():
        kept = guarded(log)
        next(kept)
        return len(log)

    return n + inner(), log


@program
def abandoned_generator_cleans_up(n):
    log = []
    for item in guarded(log):
        if item > n:
            break
    first = next(guarded(log))
    closed = guarded(log)
    next(closed)
    before = len(log)
    closed.close()
    return first, before, log


@program
def context_manager_is_entered_by_hand(n):
    log = []

    @contextlib.contextmanager
    def noting():
        log.append(1)
        try:
            yield n
        finally:
            log.append(2)

    manager = noting()
    log.append(manager.__enter__())
    manager.__exit__(None, None, None)
    return log


@program
def zip_longest_pairs_up_one_iterator(x):
    items = iter(x)
    return [a - b for a, b in itertools.zip_longest(items, items, fillvalue=np.float32(0))]


@program
def strict_zip_fails_only_at_its_end(ns, y):
    for a, b in zip(ns, y, strict=True):
        if b > 0:
            return a
    return -1


@program
def strict_zip_of_a_generator(ns, x):
    return [a + b for a, b in zip(logged(ns, []), x, strict=True)]


@program
def chunks_from_one_iterator(ns):
    items, sums = iter(ns), []
    while chunk := list(itertools.islice(items, 2)):
        sums.append(sum(chunk))
    return sums


@program
def any_leaves_the_rest(ns):
    items = (n * 2 for n in ns)
    return any(n < 4 for n in items), list(items)


@program
def rows_stay_views_beside_a_generator(m):
    m = m.copy()
    for i, row in zip(naturals(), m):
        row += i
    return m


@program
def exhausted_iterator_stays_so(n):
    items = [n]
    iterator = iter(items)
    taken = next(iterator), next(iterator, 7)
    items.append(5)
    return taken, next(iterator, 8)


@program
def extend_sees_the_list_grow(ns):
    unique, seen = [], {0}
    unique.extend(n for n in ns if n not in unique)
    seen.update(i for i in (1, 2, 3) if i - 1 not in seen)
    return unique, sorted(seen)


@program
def groups_are_lazy(ns):
    sums = [(odd, sum(group)) for odd, group in itertools.groupby(ns, lambda n: n % 2)]
    return sums, [list(group) for _, group in list(itertools.groupby([1, 1, 2]))]


@program
def cycle_is_lazy(k):
    log, items = [], [1, 2]
    for i, item in zip(range(k), itertools.cycle(logged((4, 5), log))):
        log.append(item * i)
    for i, item in zip(range(4), itertools.cycle(items)):
        items[1] = 7
        log.append(item)
    return log


@program
def containers_must_not_change_size(n):
    numbers, queue = {1, 2}, collections.deque([1])
    if n == 1:
        for number in numbers:
            numbers.add(number + 10)
    if n == 5:
        for number in queue:
            queue.append(number)
    return n


@program
def set_keeps_its_order(n):
    return [n * each for each in set([40, 8, 16, 0, 33, 64, 1, 129])]


@program
def stop_iteration_does_not_leave_a_generator(n):
    try:
        return list(next(iter(())) for _ in range(2))
    except StopIteration:
        return n
    except RuntimeError:
        return -n


@program
def transposing_rows_of_several_lengths(xs):
    return [sum(column) for column in zip(*xs)]


class Rows:
    def __init__(self, items, hidden=0):
        self.items, self.hidden = items, hidden

    def __len__(self):
        return len(self.items) - self.hidden

    def __getitem__(self, i):
        return self.items[i] * 2


@program
def subscripts_until_index_error(x, ns, n):
    return list(Rows(x)), list(Rows(ns)), list(Rows([n, 1, 2], 1)), list(Rows([n, 1], -2))


@program
def negative_length_fails(ns):
    return len(Rows(ns, 2))


@program
def own_iterator_beside_another(x):
    class Tens:
        value = 0

        def __iter__(self):
            return self

        def __next__(self):
            self.value += 10
            return self.value

    return [a + b for a, b in zip(x, Tens())]


@program
def lambda_chosen_at_run_time(x):
    return ((lambda z: z + 1) if len(x) > 2 else (lambda z: z * 2))(x)


def adder(amount):
    def twice(value):
        return once(once(value))

    def once(value):
        return value + amount

    return twice


@program
def closures_of_one_def_join(x, n, flag):
    function = adder(x * 2) if flag else adder(x - 1)
    for i in range(n):
        x, function = function(x), adder(x * i)
    return function(x)


@program
def closure_made_under_a_condition_keeps_its_variable(n, k):
    def counter(start):
        def tick():
            nonlocal start
            start += k
            return start

        return tick

    tick = counter(n) if n > 1 else None
    return (tick(), tick()) if tick else (0, 0)


@program
def list_of_closures(ns, k):
    functions = [adder(n) for n in ns]
    late = [lambda: n for n in ns]
    return [function(k) for function in functions], [function() for function in late]


@program
def generator_made_under_a_condition(ns, flag):
    def scaled(gain):
        return (n * gain for n in ns)

    return list(scaled(2) if flag else scaled(len(ns)))


@program
def padding_by_an_endless_chain(xs, ns):
    return [a * n for a, n in zip(xs, itertools.chain(ns, itertools.repeat(2)))]


@program
def unpacking_takes_one_item_too_many(n):
    items = iter([1, 2, 3, 4, n])
    with contextlib.suppress(ValueError):
        first, second = items
    return list(items)


@program
def reversed_ends_when_its_list_gets_too_short(ns):
    items, seen = list(ns), []
    for item in reversed(items):
        seen.append(item)
        if item != 2:
            del items[-2:]
    return seen


@program
def in_stops_at_the_match(ns):
    rest = iter(ns)
    return 1 in rest, list(rest)


@program
def stepped_generator_stays_inside_its_with(n):
    log = []

    class Noting:
        def __enter__(self):
            log.append(1)
            return n

        def __exit__(self, *error):
            log.append(2)

    def items():
        with Noting() as value:
            yield value
        yield 0

    stepped = items()
    return next(stepped), len(log), next(stepped), len(log), list(stepped)


test_matches_python = program.test()


def test_generators_of_layers_leave_no_control_flow():
    layers = chainer.ChainList(*[chainer.links.Bias(shape=(2,)) for _ in range(70)])

    def forward(x):
        stepped = layers.children()
        x = next(stepped)(x) * next(layers.params())
        for layer, other in zip(stepped, layers.children()):
            x = layer(x) + other.b
        return x

    found = op_types(assert_matches(forward, [np.ones((3, 2), np.float32)]))
    assert not found["Loop"] and not found["If"]


def length_is_not_where_it_ends(x):
    return list(Rows(x, 1))


def reads_what_a_generator_returns(n):
    def one():
        yield 1
        return n

    items = one()
    try:
        return next(items) + next(items)
    except StopIteration as stop:
        return stop.value


def clean_up_at_an_unknown_time(n):
    log = []
    kept = guarded(log)
    next(kept)
    kept = None
    return n + len(log)


class Opened:
    def __init__(self, items):
        self.items, self.times = items, 0

    def __iter__(self):
        self.times += 1
        return iter(self.items)


def test_itertools_opens_an_iterable_at_once():
    def function(x):
        given = Opened(x)
        itertools.accumulate(given), itertools.pairwise(given), itertools.dropwhile(bool, given)
        positive = itertools.takewhile(lambda item: item > 0, given)
        return list(itertools.islice(given, 0)), given.times, len(list(positive))

    assert_matches(function, *calls_of(function))


def generator_advances_itself(x):
    def numbers():
        yield next(made, 5)

    made = numbers()
    return x * next(made)


def looks_into_an_iterator(x):
    return hasattr(iter(x), "__length_hint__")


def configuration_leaks_from_a_generator(x):
    def training():
        with chainer.using_config("train", True):
            yield 1

    return [x * chainer.config.train for _ in zip(x, training())]


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (length_is_not_where_it_ends, "IndexError"),
        (reads_what_a_generator_returns, "not kept"),
        (generator_advances_itself, "advances itself"),
        (looks_into_an_iterator, "looked into"),
        (clean_up_at_an_unknown_time, "left suspended"),
        (configuration_leaks_from_a_generator, "context manager"),
    ],
)
def test_refused(function, words):
    assert words in refusal(function, calls_of(function)[0])


def test_recursion_on_a_refused_value_adds_no_refusal():
    def depth(value):
        return 0 if value is None or not value else 1 + depth(value[1:])

    message = refusal(lambda n: depth(open("missing")) + n, [1])
    assert "open" in message and "deep" not in message


def passed_on(items):
    yield from items


def left_in_a_loop(inner):
    for item in passed_on(inner):
        break


def closed_by_hand(inner):
    outer = passed_on(inner)
    next(outer), next(outer), outer.close()


def dropped(inner):
    outer = passed_on(inner)
    next(outer), next(outer)


@pytest.mark.parametrize("leave", [left_in_a_loop, closed_by_hand, dropped])
def test_a_generator_that_yield_from_may_have_closed_is_not_advanced(leave):
    def model(x, goes_on):
        leave(inner := (x + i for i in range(4)))
        return list(inner) if goes_on else x

    assert_matches(lambda x: model(x, False), [np.ones(2)], [np.zeros(3)])
    assert "yield from" in refusal(lambda x: model(x, True), [np.ones(2)])
