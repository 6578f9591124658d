import functools
import heapq
import itertools
import math
import operator

import numpy as np
import six

from language.programs import Programs
from support import assert_matches

program = Programs()


@program
def integer_arithmetic(n, k):
    return n // k, n % k, -n % -k, divmod(n, -k), n / k, n**k, k**n, n << k, n >> 1, ~n, abs(n)


@program
def mixed_arithmetic(n, t, flag):
    return n + flag, flag + flag, flag & True, -flag, t // 2, t % -2, n * t, t > n, +flag, 2**t


@program
def conversions(t, y):
    ints = int(t), round(t), math.floor(t), math.ceil(t), math.trunc(t), int(y[0])
    return ints, round(t * 1.07, 2), float(len(y)), bool(t), t.is_integer()


@program
def math_functions(t, k):
    return (
        (math.sqrt(k), math.exp(t), math.log(k, 2), math.tanh(t), math.atan2(t, k), math.erf(t)),
        (math.isclose(t, 0.5), math.gcd(k, 6), math.factorial(k), math.hypot(t, k), math.isnan(t)),
    )


@program
def square_root_of_a_negative_fails(t):
    return math.sqrt(t)


@program
def logarithm_of_zero_fails(t):
    return math.log(abs(t))


@program
def aggregates(ns, t):
    return (
        (sum(ns), min(ns, default=0), max(ns, key=abs, default=0), math.prod(ns), math.fsum(ns)),
        (any(n > t for n in ns), all(map(bool, ns)), max(t, 1.0), min(len(ns), 2, 3)),
    )


@program
def maximum_of_nothing_fails(ns):
    return max(ns)


@program
def sorting(ns, xs):
    by_length = sorted(xs, key=len, reverse=True)
    return sorted(ns), by_length, sorted((n % 2, -n) for n in ns), heapq.nlargest(2, ns)


@program
def sorting_a_fixed_list(n, k):
    return sorted([("n", n), ("k", k), ("one", 1)], key=operator.itemgetter(1))[0][1]


@program
def iterator_builtins(ns, x):
    doubled = map(lambda a, b: a * b, ns, x)
    return list(doubled), list(filter(None, ns)), list(enumerate(reversed(ns), 1)), tuple(x)


@program
def ranges(n, k):
    numbers = range(n, 9, k)
    return list(reversed(numbers)), len(numbers), numbers[-1], 5 in numbers, list(numbers[1::2])


@program
def strict_zip_fails(ns, x):
    return [a + b for a, b in zip(ns, x, strict=True)]


@program
def stepping_an_iterator(ns):
    iterator = iter(ns)
    total = next(iterator, 100)
    for number in iterator:
        total += number * next(iterator, -1)
    return total, list(iterator)


@program
def pairs_from_one_iterator(ns):
    iterator = iter(ns)
    return [a - b for a, b in zip(iterator, iterator)]


def countdown(n):
    yield from range(n, 0, -1)
    if n > 3:
        return
    yield 100


@program
def generators(n, ns):
    stepped = countdown(n)
    first, second = next(stepped, -1), next(stepped, -1)
    found = next((i for i in ns if i > 2), None)
    return first, second, found, list(zip(countdown(n), ns)), list(enumerate(countdown(n)))


@program
def generator_sees_later_changes(ns):
    floor, seen = 0, []
    for number in (n for n in ns if n > floor):
        floor = number
        seen.append(number)
    return seen


@program
def generator_stops_with_its_consumer(n):
    made = []

    def naturals():
        i = 0
        while True:
            made.append(i)
            yield i
            i += 1

    for i in naturals():
        if i >= n:
            break
    return made


class Evens:
    def __init__(self):
        self.next = 0

    def __iter__(self):
        return self

    def __next__(self):
        if self.next > 4:
            raise StopIteration
        self.next += 2
        return self.next


@program
def own_iterator(x):
    return [x * even for even in Evens()]


@program
def itertools_over_run_time_lengths(ns, k):
    return (
        list(itertools.chain(ns, [k], itertools.repeat(0, k))),
        list(itertools.accumulate(ns)),
        list(itertools.islice(itertools.count(k, 2), 1, k + 1)),
        [a * b for a, b in itertools.product(ns, range(k))],
        [a - b for a, b in itertools.combinations(ns, 2)],
        [a - b for a, b in itertools.pairwise(ns)],
        [a + b for a, b in itertools.zip_longest(ns, range(k), fillvalue=9)],
        list(itertools.takewhile(lambda n: n > 1, ns)),
        list(itertools.dropwhile(lambda n: n > 1, ns)),
        [a * b for a, b in zip(ns, itertools.cycle([1, -1]))],
        list(itertools.chain.from_iterable(range(n) for n in ns)),
    )


@program
def itertools_over_fixed_lengths(x, n):
    orders = [a - b for a, b in itertools.permutations([x, n, 2], 2)]
    return orders, list(itertools.starmap(operator.mul, [(x, n), (n, n)]))


@functools.lru_cache
def cached_table(size):
    return np.arange(size, dtype=np.float32)


SECOND = operator.itemgetter(1)


@program
def higher_order_functions(x, n):
    def twice(function):
        @functools.wraps(function)
        def wrapper(value, **options):
            return function(function(value, **options), **options)

        return wrapper

    @twice
    def shift(value, *, by=n):
        return value + by

    total = functools.reduce(operator.add, [shift(x), shift(x, by=2)])
    return total + cached_table(3).sum(), operator.attrgetter("T.size")(x), SECOND((x, n))


@program
def function_chosen_at_run_time(x, n, flag):
    function = (lambda v: v + n) if flag else np.square
    for _ in range(n):
        x = function(x) % 5
    return x


@program
def type_questions(x, n, flag):
    value = x if flag else None
    return (
        (isinstance(x, np.ndarray), isinstance(n, (int, str)), isinstance(value, type(None))),
        (type(n) is int, callable(x), flag is True, hasattr(x, "shape"), type(x).__name__),
    )


@program
def with_six(x, n):
    table = {"a": x, "b": x * 2}
    for _, value in six.moves.zip(six.moves.range(n), six.itervalues(table)):
        x = x + value
    return x, isinstance(n, six.integer_types), dict(six.iteritems(table))


@program
def eval_of_static_text(x):
    h0, h1 = x + 1, x * 3
    total = x
    for i in range(2):
        total = total + eval(f"np.abs(h{i})")
    return total


@program
def size_divided_by_itself(x):
    return len(x) // len(x) + len(x) % len(x)


@program
def generator_expression_is_exhausted(x):
    doubled = (value * 2 for value in x)
    return list(doubled), len(list(doubled))


def scaled(x, by=2, shift=None, **others):
    return x * by + (len(others) if shift is None else shift)


def relayed(*args, **options):
    return scaled(*args, **options), options.get("shift", -1.0), len(options)


@program
def keywords_of_some_runs(x, t, flag):
    options = {"by": 3, "shift": t, "unknown": 0} if flag else {"by": 3}
    return scaled(x, **options), relayed(x, **options), len(dict(a=1, **options))


@program
def keywords_under_two_conditions(x, n, flag):
    return relayed(x, **({"by": n} if n > 0 else {}), **({"other": 1} if flag else {}))


@program
def keyword_of_some_runs_clashes(x, n, flag):
    extra = {"by": 5} if n == 1 else {}
    return scaled(x, 4, **extra), scaled(x, by=1, **({} if n != 5 else {"by": 2}))


@program
def keyword_of_some_runs_is_required_or_unknown(x, n):
    def needs(a, b):
        return a - b

    return needs(x, **({"b": 1} if n else {})), needs(x, 2, **({"c": 1} if n == 1 else {}))


@program
def keyword_of_some_runs_decides_a_rank(m, flag):
    def total(x, axis=None):
        axis = 0 if axis is None else axis
        return np.expand_dims(x.sum(axis), axis)

    return total(m, **({"axis": 1} if m.sum() > 4 else {})), m.sum(**({"axis": 0} if flag else {}))


test_matches_python = program.test()


def test_a_wrapper_keeps_its_own_name_where_the_wrapped_has_none():
    def wrapped(function):
        @functools.wraps(function)
        def wrapper(k):
            return function(k) + 1

        return wrapper

    def function(n):
        chosen = functools.partial(max, 1) if n > 2 else (lambda k: k * 2)
        return wrapped(wrapped(chosen))(n)

    assert_matches(function, [1], [5])
