"""Copies, caches, weak references, thread-locals, locks, context variables and signatures."""

import collections
import contextvars
import copy
import functools
import importlib.metadata
import inspect
import threading
import weakref

import numpy as np
import pytest

from language.programs import Programs, calls_of, vec
from support import assert_matches, refusal

program = Programs()


class Box:
    def __init__(self, value):
        self.value = value

    def get(self, scale=1):
        return self.value * scale


@program
def copies_of_a_namespace_are_dicts(n):
    box = Box([n])
    shallow, deep = copy.copy(vars(box)), copy.deepcopy(box.__dict__)
    shallow["extra"] = 1
    deep["value"].append(2)
    return box.value, len(vars(box)), shallow["value"] is box.value, deep


class Forgetful(Box):
    def __getstate__(self):
        return {"value": self.value, "restored": 0}

    def __setstate__(self, state):
        self.__dict__.update(state)
        self.restored += 1


class Rebuilt(Box):
    def __reduce__(self):
        return Box, (self.value + 1,)


class Slotted:
    __slots__ = ("a", "b", "__c")

    def __getnewargs__(self):
        return ()


@program
def copying_follows_the_pickle_protocol(n):
    slotted = Slotted()
    slotted.a = [n]
    made = [copy.copy(Forgetful([n])), *copy.deepcopy([Forgetful(n), Rebuilt(n), slotted])]
    slotted.a.append(1)
    return made[0].restored, made[1].value, made[2].value, made[3].a, hasattr(made[3], "b")


class Careful(Box):
    def __deepcopy__(self, memo):
        memo[id(self)] = made = Careful(None)
        made.value = copy.deepcopy(self.value, memo)
        return made


@program
def memo_is_shared_with_hooks(n, k):
    total = 0
    for i in range(k):
        items = [n]
        first = Careful(items)
        a, b, c = copy.deepcopy([first, items, first])
        b.append(i)
        total += len(a.value) + (a is c) + len(items)
    return total


@program
def memo_given_by_the_caller(n):
    kept = [n]
    made = copy.deepcopy(Box(kept), {id(kept): kept})
    return made.value is kept


@program
def deep_copy_keeps_cycles_and_methods(x):
    box = Box(x + 1)
    box.itself, box.getter, box.half = box, box.get, functools.partial(box.get, 0.5)
    made = copy.deepcopy(box)
    made.value += 1
    return made.itself is made, made.getter(), made.half(), box.getter()


@program
def deep_copy_of_values_of_several_types(x, xs, n):
    state = {"a": x + 1 if n > 0 else None, "b": [each + 1 for each in xs], "c": n or [1]}
    made = copy.deepcopy(state)
    if state["a"] is not None:
        state["a"] += 1
    state["b"].clear()
    return made["a"], made["b"]


class Stack(list):
    def append(self, item):
        super().append(item + 1)


@program
def copies_of_containers(n):
    queue = copy.copy(collections.deque([n, 1], 2))
    queue.append(3)
    table = copy.deepcopy(collections.defaultdict(list, a=[n]))
    counts = copy.copy(collections.Counter(a=n))
    return list(queue), len(table["b"]), counts["a"], list(copy.copy(Stack([n])))


@functools.lru_cache(maxsize=64)
def fibonacci(n):
    return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)


@functools.cache
def ramp(size):
    return np.arange(size)


@program
def cached_functions(x):
    @functools.cache
    def scaled(k):
        return x * k

    return fibonacci(40), ramp(len(x)), scaled(2) + scaled(len(x)), ramp(2) is ramp(2)


class Sticky(Box):
    @functools.cache
    def first(self):
        return self.value


@program
def cached_method_keeps_its_first_answer(n):
    box = Sticky(n)
    before = box.first()
    box.value += 1
    return before, box.first(), Sticky(n + 5).first()


@functools.lru_cache
def has_numpy(least):
    return int(importlib.metadata.version("numpy").partition(".")[0]) >= least


@program
def cached_probe_of_a_package(x):
    return x + has_numpy(1) + has_numpy(99)


LOCAL, LOCK = threading.local(), threading.Lock()
LOCAL.scale = 3


@program
def thread_locals_and_locks(n):
    own, again = threading.local(), threading.RLock()
    with LOCK, again:
        own.n = LOCAL.offset = n
        held = LOCK.locked(), LOCK.acquire(False), again.acquire()
    return own.n * getattr(LOCAL, "scale", 1) + LOCAL.offset, held, LOCK.locked(), len(vars(own))


SCALE = contextvars.ContextVar("scale", default=1)


@program
def context_variables(n):
    own = contextvars.ContextVar("own")
    token = SCALE.set(n)
    if n > 1:
        own.set(5)
    inside = SCALE.get() * own.get(2)
    SCALE.reset(token)
    return inside, SCALE.get(), SCALE.get(7), token.old_value is contextvars.Token.MISSING


KEPT = Box(np.float32([1, 2]))
REFERENCE, PROXY, DEAD = weakref.ref(KEPT.value), weakref.proxy(KEPT), weakref.ref(Box(0))
BY_NAME, BY_OBJECT = weakref.WeakValueDictionary(a=KEPT), weakref.WeakKeyDictionary({KEPT: 4})


@program
def weak_references_from_before_the_call(t):
    through = REFERENCE() is KEPT.value, DEAD() is None, isinstance(PROXY, Box)
    return through, PROXY.get(t), BY_NAME["a"].value, BY_OBJECT[KEPT], len(BY_NAME)


@program
def weak_references_made_by_the_call(x):
    box, names, tags = Box(x), weakref.WeakValueDictionary(), weakref.WeakKeyDictionary()
    names["a"], tags[box] = box, 2
    weakref.proxy(box).value = x + 1
    return weakref.ref(box)().value, names["a"].value * tags[box], weakref.ref(x)(), "b" in names


@program
def signatures(n):
    def local(a, /, b=2, *rest, c: int = n, **more):
        pass

    @functools.wraps(local)
    def wrapper(*args):
        pass

    found = inspect.signature(wrapper).parameters
    others = Box(n).get, functools.partial(local, 1), Box, KEPT.get
    counts = [len(inspect.signature(each).parameters) for each in others]
    return [int(p.kind) for p in found.values()], found["b"].default, "c" in found, counts


@program
def signature_binds_arguments(n):
    bound = inspect.signature(Box.get).bind(KEPT, scale=n)
    return bound.arguments["scale"], len(bound.args)


test_matches_python = program.test()


class Stateful:
    def __init__(self):
        self.local, self.variable = threading.local(), contextvars.ContextVar("count")

    def __call__(self, x):
        self.local.seen = getattr(self.local, "seen", 0) + len(x)
        self.variable.set(self.variable.get(0) + 1)
        return self.local.seen, self.variable.get()


def test_thread_locals_and_context_variables_are_state():
    assert_matches(Stateful(), [vec(1)], [vec(1, 2)], [vec(3)], stateful=True)


def test_what_a_cache_holds_is_used():
    box = Sticky(2)
    box.first()
    box.value = 3
    assert_matches(lambda x: x * box.first(), [vec(1)], [vec(2, 3)])


STICKY, CALLS, HOLDER = Sticky(0), [], Box(Box(1))
HELD = weakref.ref(HOLDER.value)


def cached_method_reads_state(n):
    STICKY.value += n
    return STICKY.first()


def cached_method_is_first_called_on_some_runs(n):
    box = Sticky(n)
    early = box.first() if n else 0
    box.value += 1
    return early + box.first()


@functools.cache
def counted(k):
    CALLS.append(k)


def cached_function_has_an_effect(n):
    counted(1)
    return n + len(CALLS)


@functools.cache
def registry():
    return {"names": []}


def changes_part_of_a_cached_result(n):
    registry()["names"].append(n)
    return len(registry()["names"])


def cached_function_gets_an_array(x):
    return ramp(x)


def referent_is_freed(n):
    return weakref.ref(Box(n))() is None


def referent_is_freed_for_the_next_call(n):
    alive = HELD() is not None
    HOLDER.value = None
    return alive


def waits_for_its_own_lock(n):
    with LOCK, LOCK:
        return n


def copies_a_lock(n):
    return copy.deepcopy(Box(LOCK)).value.locked()


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (cached_method_reads_state, "reads something that changes"),
        (cached_method_is_first_called_on_some_runs, "reads something that changes"),
        (cached_function_has_an_effect, "changes something outside itself"),
        (changes_part_of_a_cached_result, "result of a cached function"),
        (cached_function_gets_an_array, "unhashable"),
        (referent_is_freed, "may have freed"),
        (referent_is_freed_for_the_next_call, "may have freed"),
        (waits_for_its_own_lock, "waits for a lock"),
        (copies_a_lock, "cannot be copied"),
    ],
)
def test_refused(function, cause):
    assert cause in refusal(function, calls_of(function)[0])
