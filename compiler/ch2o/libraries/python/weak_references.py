"""`weakref`: references, proxies, and the weak dicts and sets.

A reference is a real one, to the real object or to its stand-in. The heap frees nothing, so before
one is followed we prove that Python would not have freed its referent either: a chain of strong
references must lead to it from a running function. An old object with no such chain is held by
something outside the model, unless the model has just let go of it. Anything else is refused.
"""

from __future__ import annotations

import collections
import functools
import operator
import types
import weakref
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import TYPE_CHECKING

from ch2o.errors import Unsupported
from ch2o.interpreter.objects import lists, namespaces
from ch2o.interpreter.registry import attribute, intrinsic, member
from ch2o.interpreter.state.frames import Frame
from ch2o.interpreter.state.heap import Heap
from ch2o.interpreter.state.values import (
    ATOMS,
    Entries,
    Record,
    WeakProxy,
    narrow,
    real_of,
    type_of,
)
from ch2o.pyvalue import PyValue

import gast

if TYPE_CHECKING:
    from ch2o.interpreter.machine import Interpreter

_OPAQUE = (*ATOMS, type, types.ModuleType, types.FunctionType, weakref.ref)
_Chain = tuple[tuple[PyValue, Hashable], ...]  # the places that lead to an object


@intrinsic(weakref.ref, weakref.KeyedRef)
def make(vm: Interpreter, referent: PyValue, callback: PyValue = None, *key: PyValue) -> PyValue:
    referent = vm.decide(referent)
    # A weak container's callback only drops dead entries, which `_entries` rules out.
    is_containers = vm.frames[-1].home.globals["__name__"] in ("weakref", "_weakrefset")
    if vm.decide(callback) is not None and not is_containers:
        raise Unsupported("a graph cannot call back when an object is freed", "Leave it out.")
    if not type_of(referent).__weakrefoffset__:
        raise TypeError(f"cannot create weak reference to {type_of(referent).__name__!r} object")
    if isinstance(referent, Record):
        raise Unsupported(f"a weak reference to this {type_of(referent).__name__}")
    return weakref.ref(real_of(referent))


@intrinsic(weakref.proxy)
def make_proxy(vm: Interpreter, referent: PyValue, callback: PyValue = None) -> WeakProxy:
    return WeakProxy(make(vm, referent, callback))


@intrinsic(member(weakref.ref, "__call__"))
def follow(vm: Interpreter, reference: PyValue) -> PyValue:
    heap, referent = vm.heap, weakref.ref.__call__(vm.decide(reference))
    if referent is None or isinstance(referent, types.ModuleType):
        return referent
    chain = _chain_to(heap, referent, reversed(vm.frames))
    if chain is None and (heap.age_of(id(referent)) >= 0 or _was_let_go(heap, referent)):
        raise Unsupported(
            "Python may have freed what this weak reference refers to",
            "Keep a strong reference to it, in a variable or an attribute.",
        )
    for owner, key in chain or ():  # if the call goes on to change one, the next call must know
        heap.read(owner, key)
    return heap.wrap(referent)


def _was_let_go(heap: Heap, referent: PyValue) -> bool:
    changed = [place for place in heap.entries if heap.age_of(place[0]) < 0]
    return _chain_to(heap, referent, map(heap.original, changed)) is not None


def _chain_to(heap: Heap, wanted: PyValue, roots: Iterable[PyValue]) -> _Chain | None:
    """Search breadth first, for the shortest."""
    waiting: collections.deque[tuple[PyValue, _Chain]]
    waiting, seen = collections.deque((root, ()) for root in roots), {}
    while waiting:
        value, chain = waiting.popleft()
        if type(value) in weakref.ProxyTypes or id(value) in seen:
            continue
        if real_of(value := narrow(value)) is wanted:
            return chain
        seen[id(value)] = value
        waiting += [(part, (*chain, *step)) for step, part in _strongly_held(heap, value)]
    return None


def _strongly_held(heap: Heap, value: PyValue) -> Iterator[tuple[_Chain, PyValue]]:
    if isinstance(value, tuple | frozenset | Entries):
        parts = value.items() if isinstance(value, Entries) else value
        yield from (((), part) for part in parts)
    elif isinstance(value, Record):
        yield from (((), part) for part in vars(value).values())
    elif isinstance(value, Frame):
        # A function reaches only the globals that it names.
        named = {node.id for node in gast.walk(value.node) if isinstance(node, gast.Name)}
        for name in sorted(named):
            owner, key = value.resolve(name)
            real = value.home.globals.get(str(key)) if owner is value.home.globals else None
            held = heap.entries.get((id(owner), key), real)
            yield ((owner, key),), owner if isinstance(owner, types.CellType) else held
    elif not isinstance(value, _OPAQUE) and not type(value).__module__.startswith("ch2o."):
        yield from ((((value, key),), part) for key, part in heap.references(value))


def _entries(vm: Interpreter, container: PyValue) -> PyValue:
    """The dict or set inside a weak container, once all that it refers to is known to be alive."""
    data = vm.decide(vm.heap.read(container, "data"))
    held = (namespaces.static_entries if isinstance(data, dict) else lists.run_of)(vm, data)
    for reference in held.values() if isinstance(container, weakref.WeakValueDictionary) else held:
        follow(vm, reference)
    return data


for _cls in (weakref.WeakValueDictionary, weakref.WeakKeyDictionary, weakref.WeakSet):
    intrinsic(attribute(_cls, "data"))(_entries)


def _pass_on(
    function: Callable[..., PyValue],
    vm: Interpreter,
    proxy: PyValue,
    /,
    *args: PyValue,
    **named: PyValue,
) -> PyValue:
    if (referent := follow(vm, vm.decide(proxy).reference)) is None:
        raise ReferenceError("weakly-referenced object no longer exists")
    return vm.call(function, [referent, *args], named)


def _call(function: PyValue, /, *args: PyValue, **keywords: PyValue) -> PyValue:
    return function(*args, **keywords)


_PASSED_ON: dict[str, Callable[..., PyValue]] = {
    **dict(getattribute=getattr, setattr=setattr, delattr=delattr, call=_call),
    **dict(len=len, iter=iter, bool=bool),
    **{name: getattr(operator, name) for name in "getitem setitem delitem contains eq ne".split()},
}
for _name, _function in _PASSED_ON.items():
    intrinsic(member(weakref.ProxyType, f"__{_name}__"))(functools.partial(_pass_on, _function))
