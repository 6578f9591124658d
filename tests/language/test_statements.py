import contextlib
import dataclasses
import enum
import logging
import sys
import typing
import warnings

import numpy as np

from language.programs import Programs

program = Programs()
LOG = logging.getLogger(__name__)


@program
def while_else(x, n):
    i = 0
    while i < len(x):
        if x[i] > n:
            break
        i += 1
    else:
        i = -1
    return i


@program
def else_continues_the_outer_loop(m):
    total = 0
    for row in m:
        for value in row:
            if value > 2:
                break
        else:
            continue
        total += 1
        if total > 1:
            break
    return total


@program
def return_from_an_endless_loop(n):
    while True:
        n += 3
        if n > 4:
            return n * 2


@program
def long_static_loop(x):
    for i in range(500):
        x = x * 0.5 + i % 3
    return x


@program
def long_loop_that_needs_its_counter(x):
    table = {f"k{i}": i for i in range(70)}
    for i in range(70):
        x = x + table[f"k{i}"]
    return x


@program
def static_loop_with_a_run_time_break(x):
    seen = []
    for i in range(10):
        x = x + 1
        seen.append(x.sum())
        if x.sum() > 12:
            break
    return x, np.array(seen), i


@program
def rank_changes_after_the_first_trip(m):
    total = np.float32(0)
    for row in m:
        total = total + row
    return np.sum(total)


@program
def deleted_name(x, n):
    y = x + 1
    if n > 3:
        del y
    return y


@program
def delete_items(ns):
    items, table = [0, 1, *ns, 9], {"a": 1, "b": 2}
    del items[0], items[1:2], table["a"]
    return items, table


@program
def local_imports(x):
    import math as maths
    import os.path

    from numpy import linalg

    return linalg.norm(x) * maths.pi, os.path.basename("a/b")


@program
def static_exceptions(x):
    log = []
    try:
        import no_such_module  # noqa: F401
    except ImportError:
        log.append("import")
    try:
        {"a": 1}["b"]
    except (IndexError, KeyError) as error:
        log.append(type(error).__name__)
    else:
        log.append("never")
    finally:
        log.append("finally")
    try:
        size = x.no_such_attribute
    except AttributeError:
        size = x.size
    try:
        count = len(3)
    except TypeError:
        count = 1
    return log, size, count


@program
def finally_runs_on_every_exit(x):
    log = [0]

    def scan():
        for value in x:
            try:
                if value < 0:
                    continue
                if value > 3:
                    return 1
            finally:
                log[0] += 1
        return 2

    return scan(), log


class Oops(ValueError):
    def __init__(self, code):
        super().__init__(f"code {code}")
        self.code = code


@program
def own_exception(x, n):
    try:
        raise Oops(4)
    except Oops as error:
        x = x + error.code
    if n == 1:
        raise Oops(n)
    return x


@program
def handler_that_raises_again(y, n):
    try:
        value = y[n - 1]
    except IndexError as error:
        raise RuntimeError("bad index") from error
    return value


@contextlib.contextmanager
def scaled(box, factor):
    box["gain"] *= factor
    try:
        yield box
    finally:
        box["gain"] /= factor


class Counting:
    def __init__(self):
        self.entered = self.left = 0

    def __enter__(self):
        self.entered += 1
        return self.entered

    def __exit__(self, *details):
        self.left += 1


@program
def context_managers(x, flag):
    box, counting = {"gain": 1.0}, Counting()

    def inner():
        with scaled(box, 4) as same, counting as count:
            if flag:
                return x * same["gain"]
            return x + count

    with contextlib.suppress(KeyError):
        box["missing"]
    with contextlib.nullcontext(2) as two:
        return inner() * two, box, counting.left


@dataclasses.dataclass
class Point:
    a: int
    b: int


class Mode(enum.Enum):
    SUM = "sum"
    MAX = "max"


@program
def match_values(n):
    match n:
        case 0 | 1:
            return 10
        case other if other < 0:
            return other
        case _:
            return n * n


@program
def match_structures(ns, n):
    out = []
    for subject in (Point(n, 1), {"w": n, "z": 2}, Mode("max"), ns, None):
        match subject:
            case Point(0, b=b):
                out.append(b)
            case Point(a):
                out.append(a)
            case {"w": int(w), **rest}:
                out.append(w + len(rest))
            case Mode.SUM:
                out.append(-1)
            case Mode.MAX:
                out.append(-2)
            case [only]:
                out.append(only)
            case [first, *middle, last]:
                out.append(first * last + len(middle))
            case None:
                out.append(-3)
    return out


@program
def output_is_dropped(x, n):
    print("shape", x.shape, f"{n:03d} {x.sum():.2f}", sep="|")
    print("%d items" % len(x), file=sys.stderr)
    LOG.debug("n is %s", n)
    logging.info("{} and {name}".format(n, name=", ".join(str(size) for size in x.shape)))
    if n > 100:
        warnings.warn("large: " + str(n))
    return x


@program
def local_class(x, n):
    class Scale:
        base = 2

        def __init__(self, gain):
            self.__gain = gain

        @property
        def gain(self):
            return self.__gain * self.base

    class Shifted(Scale):
        @property
        def gain(self):
            return super().gain + n

    @dataclasses.dataclass
    class Pair:
        first: object
        second: int = 5

    return x * Shifted(n).gain + Pair(x).second


@program
def unpacking(m, k):
    (rows, columns), [first, *_] = m.shape, (k, 2, 3)
    left, right = m.T
    a = b = left + rows
    size: int = columns + first
    return a is b, b - right, size


@program
def unpacking_the_wrong_length_fails(ns):
    a, b, *rest = ns
    return a - b, rest


@program
def failed_pattern_binds_nothing(ns):
    first = -1
    match ns:
        case [first, 9, *_]:
            pass
        case [_, last] | [last]:
            return last, first
    return 0, first


SHADOWED = 5


@program
def class_body_looks_past_the_function(n):
    SHADOWED = 1

    @dataclasses.dataclass
    class Local:
        a: int
        unit: typing.ClassVar[int] = 3
        b: int = 4
        SHADOWED = SHADOWED

    class Order(enum.Enum):
        LAST = 1
        FIRST = 2

    return Local(n, 7).b, Local.unit, Local.SHADOWED, [each.value for each in Order]


@program
def nan_is_found_by_identity(t):
    value = t * float("nan")
    return value in [value], [value] == [value]


test_matches_python = program.test()
