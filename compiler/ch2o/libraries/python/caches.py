"""`functools.lru_cache` and `cache`.

A graph keeps no cache: it computes the function again wherever Python might not. That gives
Python's answer only if the first call and a later one could not differ:

    @functools.cache
    def table(self, n):             refused if it changes anything outside itself, or draws random
        return self.scale * n       numbers; if `self.scale` is changed; or if its result is changed

What the real cache holds already is used as it is. A function of plain arguments that cannot be
compiled, such as a probe for a package's version, is called for real, as Python would call it once.
"""

from __future__ import annotations

import collections
import contextlib
import dataclasses
import functools
import gc
import math
from collections.abc import Callable, Hashable, Iterator
from typing import TYPE_CHECKING

from ch2o.errors import Unsupported
from ch2o.graph.builder import current
from ch2o.graph.operators import draws
from ch2o.interpreter.objects import native_calls
from ch2o.interpreter.registry import intrinsic, member
from ch2o.interpreter.state.heap import Changes, Key
from ch2o.interpreter.state.signals import LimitExceeded, Raised, Restart
from ch2o.interpreter.state.values import (
    ATOMS,
    UNKNOWN,
    UNSET,
    Attributes,
    Choice,
    Label,
    Poison,
    Range,
    Record,
    Series,
    Text,
    identical,
    narrow,
    real_of,
)
from ch2o.pyvalue import PyValue
from ch2o.tensor import Tensor

if TYPE_CHECKING:
    from ch2o.interpreter.machine import Interpreter

_WRAPPER: type = functools._lru_cache_wrapper
_RESULT = Key("result", UNSET)
_KEPT = Poison("this changes the result of a cached function in place", "Change a copy.")
_OUTDATED = "a cached function reads something that changes, so Python may give an earlier result"
_WAY_OUT = "Remove the cache, or keep the result in an attribute."
_RUN_TIME = object()  # the key of a call whose arguments are known only at run time


@dataclasses.dataclass
class _Call:
    """An evaluation. Its result is on the heap, so it is gone when the path that made it ends."""

    holder: Attributes
    result: PyValue
    reads: Changes


class _Cache:
    """What one evaluation of the model knows of a cache."""

    def __init__(self, maxsize: int | None, typed: bool) -> None:
        self.maxsize = math.inf if maxsize is None else maxsize
        self.typed = typed
        self.mark = object()  # it stands before the keywords in a key
        self.real: dict[Hashable, PyValue] = {}  # the results from before the call
        self.calls: dict[Hashable, list[_Call]] = collections.defaultdict(list)

    @classmethod
    def of(cls, wrapper: PyValue) -> _Cache:
        """Python has no way to ask for a cache's entries, but it shows them to the collector."""
        cache = cls(**wrapper.cache_parameters())
        parts = gc.get_referents(wrapper)
        last = max(i for i, part in enumerate(parts) if part is wrapper.__wrapped__)
        entries, cache.mark = parts[last - 1], parts[last + 1]
        # A bounded cache gives the key, the result and the class of each entry.
        results = dict(zip(parts[1 : last - 1 : 3], parts[2 : last - 1 : 3]))
        cache.real = results or dict(entries)
        return cache

    def key(self, args: tuple[PyValue, ...], names: tuple[str, ...]) -> Hashable:
        """As `functools` makes it. The last of `args` are given by the `names`."""
        count = len(args) - len(names)
        named = [part for pair in zip(names, args[count:]) for part in pair]
        key = (*args[:count], *([self.mark, *named] if names else ()))
        if self.typed:
            return (*key, *map(type, args))
        return key[0] if len(key) == 1 and type(key[0]) in (int, str) else key

    def may_have_forgotten(self) -> bool:
        count = math.inf if _RUN_TIME in self.calls else len(self.calls) + len(self.real)
        return count > self.maxsize


@dataclasses.dataclass(frozen=True, eq=False)
class _Cached(Record):
    """A cache that the code under evaluation has made."""

    python_type = _WRAPPER
    function: PyValue
    cache: _Cache
    own: Attributes


@intrinsic(_WRAPPER)
def make(
    vm: Interpreter, function: PyValue, maxsize: PyValue, typed: PyValue, info: PyValue
) -> _Cached:
    options = native_calls.static_value(vm, (maxsize, typed), "the size of a cache")
    return _Cached(function, _Cache(*options), vm.heap.new(Attributes))


@intrinsic(member(_WRAPPER, "__call__"))
def call(vm: Interpreter, wrapper: PyValue, /, *args: PyValue, **keywords: PyValue) -> PyValue:
    heap = vm.heap
    if isinstance(wrapper, _Cached):
        function, cache = wrapper.function, vm.decide(wrapper.cache)
    else:
        function, cache = wrapper.__wrapped__, heap.caches.get(id(wrapper))
        if not isinstance(cache, _Cache):
            cache = heap.caches[id(wrapper)] = _Cache.of(wrapper)
    if not cache.maxsize:
        return vm.call(function, args, keywords)
    given = _as_key(vm, (*args, *keywords.values()))
    key = _RUN_TIME if given is _RUN_TIME else cache.key(given, tuple(keywords))
    if key in cache.real:
        return heap.wrap(cache.real[key])
    for earlier in cache.calls[key] if key is not _RUN_TIME else ():
        if (result := heap.peek((id(earlier.holder), _RESULT))) is not UNSET:
            # These reads also reach a cached function that is calling this one.
            reads = {place: heap.read(heap.owners[place[0]], place[1]) for place in earlier.reads}
            if cache.may_have_forgotten():
                _expect_same(reads, [earlier])
            return result
    may_run = not isinstance(wrapper, _Cached) and _is_plain(given)
    refusals, nodes = len(vm.refusals), current().scope.graph.nodes
    start = len(nodes)
    with _without_restarts(vm) if may_run else contextlib.nullcontext():
        result = _evaluate(vm, cache, key, lambda: vm.call(function, args, keywords))
    if not may_run or len(vm.refusals) == refusals or cache.may_have_forgotten():
        return result
    result = cache.real[key] = native_calls.run(wrapper, *args, **keywords)
    del vm.refusals[refusals:], cache.calls[key]
    if len(nodes) > start:
        raise Restart("a cached function that was called for real has left nodes behind")
    return heap.wrap(result)


def _as_key(vm: Interpreter, value: PyValue) -> PyValue:
    value = narrow(value)
    if isinstance(value, Choice):
        for _, option in value.options:
            _as_key(vm, option)
        return _RUN_TIME
    if isinstance(value, tuple):
        items = tuple(_as_key(vm, item) for item in value)
        return _RUN_TIME if any(item is _RUN_TIME for item in items) else items
    if isinstance(value, Tensor | Series | Text | Label | Range) or _is_hashed_by_fields(
        type(value)
    ):
        return _RUN_TIME
    return real_of(native_calls.key_of(vm, value))


def _is_hashed_by_fields(cls: PyValue) -> bool:
    options = getattr(cls, "__dataclass_params__", None)
    by_value = options is not None and options.frozen and options.eq
    return by_value and all(field.compare for field in dataclasses.fields(cls))


def _is_plain(key: PyValue) -> bool:
    return all(map(_is_plain, key)) if isinstance(key, tuple) else isinstance(key, ATOMS)


@contextlib.contextmanager
def _without_restarts(vm: Interpreter) -> Iterator[None]:
    """A refusal that may yet be taken back must not unroll the loops around it."""
    before = vm.open_loops, vm.usually_true
    vm.open_loops, vm.usually_true = [], set()
    try:
        yield
    finally:
        vm.open_loops, vm.usually_true = before[0], before[1] | vm.usually_true


def _evaluate(
    vm: Interpreter, cache: _Cache, key: Hashable, function: Callable[[], PyValue]
) -> PyValue:
    """Compile the function, and refuse it unless any call could stand for the first."""
    heap, nodes = vm.heap, current().scope.graph.nodes
    since, start, refusals = heap.now, len(nodes), len(vm.refusals)
    heap.begin()
    try:
        with heap.watching() as watched:
            result = function()
    except (Raised, LimitExceeded):
        if len(vm.refusals) == refusals:
            raise
        result = UNKNOWN  # it may be only their consequence
    finally:
        changes = heap.rollback()
        before = {place: heap.peek(place) for place in changes if heap.age_of(place[0]) < since}
        heap.apply(changes)
    if draws(nodes[start:]):
        raise Unsupported(
            "a cached function draws random numbers, which Python would draw only once",
            "Draw them before compiling, and keep them in an attribute.",
        )
    if not all(identical(value, heap.peek(place)) for place, value in before.items()):
        raise Unsupported(
            "a cached function changes something outside itself, which Python would do only once",
            _WAY_OUT,
        )
    reads = {place: value for place, value in watched.items() if heap.age_of(place[0]) < since}
    varying = (p for p, v in reads.items() if heap.age_of(p[0]) < 0 and not isinstance(v, ATOMS))
    if not all(identical(reads[place], heap.original(place)) for place in varying):
        raise Unsupported(_OUTDATED, _WAY_OUT)
    keys = list(cache.calls) if key is _RUN_TIME else [key, _RUN_TIME]
    rivals = [each for other in keys for each in cache.calls.get(other, ())]
    _expect_same(reads, rivals)
    heap.freeze(since, _KEPT)
    if heap.age_of(id(result)) >= since:  # Python may give the very same object
        heap.link(result, [each.result for each in rivals if heap.age_of(id(each.result)) >= 0])
    holder = heap.new(Attributes)
    heap.put((id(holder), _RESULT), result)
    cache.calls[key].append(_Call(holder, result, reads))
    return result


def _expect_same(reads: Changes, calls: list[_Call]) -> None:
    for earlier in calls:
        if not all(identical(seen, reads.get(p, seen)) for p, seen in earlier.reads.items()):
            raise Unsupported(_OUTDATED, _WAY_OUT)
