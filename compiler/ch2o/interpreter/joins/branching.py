"""Evaluates both sides of a run-time condition, and joins them with an `If`.

    if n > 0:                 first path:  y is x * 2, and nothing else has changed
        y = x * 2             second path: y is None
    else:                     the `If` gives a flag and a tensor, and y becomes a choice
        y = None

Each side builds a subgraph of its own, and its changes to the heap are then rolled back. The places
that either changed are joined by their forms. A side that always raises needs no `If`: it becomes a
check of the condition, and the other side is spliced in.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from ch2o.graph.builder import Scope, current
from ch2o.graph.ir import BOOL, Graph, Type, Value
from ch2o.graph.rewriting import defined_in
from ch2o.interpreter.joins import forms, slots, sparse
from ch2o.interpreter.joins.forms import Slot
from ch2o.interpreter.joins.paths import Aliasing, Path, store
from ch2o.interpreter.joins.slots import Filling
from ch2o.interpreter.joins.unpacking import unpack
from ch2o.interpreter.state.heap import Place
from ch2o.interpreter.state.signals import Raised, Undecided
from ch2o.interpreter.state.values import Array, Bound, Choice, Flag, identical, narrow
from ch2o.pyvalue import PyValue
from ch2o.tensor import Tensor, control, ops

if TYPE_CHECKING:
    from ch2o.interpreter.machine import Interpreter

_RESULT: Place = (0, "result")  # no object has this id


def _side(
    vm: Interpreter, since: int, truths: dict[Value, bool], scope: Scope | None = None
) -> Path:
    scope = scope or Scope(Graph())
    with current().inside(scope):
        for flag, truth in truths.items():
            current().assume(flag, truth)
    return Path(vm, since, scope)


def branch(
    vm: Interpreter, condition: Flag, then: Callable[[], PyValue], otherwise: Callable[[], PyValue]
) -> PyValue:
    condition = narrow(condition)
    if not isinstance(condition, Tensor):
        return then() if condition else otherwise()
    since = vm.heap.now
    first = _side(vm, since, {condition.value: True}).run(then)
    second = _side(vm, since, {condition.value: False}).run(otherwise)
    for path in (first, second):
        if path.raised and path.raised.is_slip:
            vm.mistakes.append(path.raised)
    return _join(vm, condition, first, second)


def fork(vm: Interpreter, question: Undecided, function: Callable[[], PyValue]) -> PyValue:
    """Do one operation for each value of a flag that tells types apart."""
    since, flag = vm.heap.now, question.flag
    excluded = {other.value: False for other in question.excludes}
    first = _side(vm, since, excluded | {flag.value: True}).run(function)
    if question.alike and (shared := _share(vm, flag, first, function)):
        return shared[0]
    return _join(vm, flag, first, _side(vm, since, {flag.value: False}).run(function))


def _share(
    vm: Interpreter, flag: Tensor, first: Path, function: Callable[[], PyValue]
) -> list[PyValue]:
    """Without any `If`, the result of an operation that emits the same nodes either way."""
    assert first.scope is not None
    nodes = first.scope.graph.nodes
    if first.raised or first.lasting_places() or any(node.contains("Check") for node in nodes):
        return []
    second = _side(vm, first.since, {flag.value: False}, first.scope.sharing(Graph())).run(function)
    assert second.scope is not None
    if second.raised or second.lasting_places() or second.scope.graph.nodes:
        return []
    result = _zip_alike(first, flag, first.result, second.result)
    if result:
        current().splice(first.scope.sharing(first.scope.graph))
        vm.heap.apply(first.changes | second.changes)
    return result


def _zip_alike(path: Path, flag: Tensor, a: PyValue, b: PyValue) -> list[PyValue]:
    if identical(a, b):
        return [a]
    if type(a) is type(b) is tuple and len(a) == len(b):
        items = [item for pair in zip(a, b) for item in _zip_alike(path, flag, *pair)]
        return [tuple(items)] if len(items) == len(a) else []
    if isinstance(a, Choice) and isinstance(b, Choice):
        options = [(side & f, o) for side, c in ((flag, a), (~flag, b)) for f, o in c.options]
        twins = all(isinstance(o, Array) for _, o in options)
        alike = twins and len({option.tensor.value for _, option in options}) == 1
        return [Choice(tuple(options))] if alike and len(options) <= 8 else []
    if isinstance(a, Array) and isinstance(b, Array) and a.tensor.value is b.tensor.value:
        heap = path.vm.heap
        are_new = all(x.parent is None and heap.age_of(id(x)) >= path.since for x in (a, b))
        if are_new and a.tensor.kind is b.tensor.kind and a.dense == b.dense:
            heap.link(a, [each for each in heap.aliases(b).values() if each is not b])
            return [a]
    elif not (isinstance(a, Bound) and isinstance(b, Bound)):
        return []
    return [Choice(((flag, a), (~flag, b)))]


def fail_if(condition: Flag, raised: Raised) -> None:
    """Make the run fail as Python does, where a condition holds."""
    builder, condition = current(), narrow(condition)
    if not isinstance(condition, Tensor):
        if condition:
            raise raised
        return
    location, builder.location = builder.location, raised.location
    ops.require(~condition, raised.error, raised.message)
    builder.location = location


def _join(vm: Interpreter, condition: Tensor, first: Path, second: Path) -> PyValue:
    if first.raised or second.raised:
        failing, other = (first, second) if first.raised else (second, first)
        assert failing.raised is not None and other.scope is not None
        fail_if(condition if failing is first else ~condition, failing.raised)
        current().splice(other.scope)
        vm.heap.apply(other.changes)
        if other.raised:
            raise other.raised
        return other.result
    return _merge(vm, condition, (first, second))


def _merge(vm: Interpreter, condition: Tensor, paths: tuple[Path, Path]) -> PyValue:
    heap, since = vm.heap, paths[0].since
    places = list(dict.fromkeys(place for path in paths for place in path.lasting_places()))
    values, inherited = [], set()
    for path in paths:
        with path.entered():
            values.append({**path.values(places), _RESULT: path.result})
            inherited |= path.inherits(places)

    kept: dict[Place, tuple[tuple[PyValue, ...], list[Place]]] = {}  # of sparse lists
    for place in places:
        if found := sparse.split(vm, place, [held[place] for held in values]):
            kept[place] = found[0], [(place[0], i) for i in range(len(found[1]))]
            for held, items in zip(values, zip(*found[1])):
                held |= {**dict(zip(kept[place][1], items)), place: None}

    # Places that hold the same objects on both paths go on sharing one.
    spokesmen: dict[tuple[int, int], Place] = {}
    spokesman = {
        k: spokesmen.setdefault((id(v), id(values[1][k])), k) for k, v in values[0].items()
    }
    described = []
    for path, held in zip(paths, values):
        with path.entered():
            described.append([path.packer.describe(held[key]) for key in spokesmen.values()])
    joined = dict(zip(spokesmen.values(), map(forms.join, *described)))
    packed = [path.pack(held, joined) for path, held in zip(paths, values)]

    aliasing = Aliasing()
    for each in packed:
        aliasing.add(heap, since, each)
    heap.unlink_since(since, heap.now)
    pairs = [
        entry
        for key, form in joined.items()
        for entry in zip(form.slots, packed[0][key].slots, packed[1][key].slots, strict=True)
    ]
    outputs = iter(_emit_if(condition, paths, pairs))
    cells: dict[Place, list[PyValue]] = {key: [] for key in joined}
    merged = {
        key: unpack(heap, form, [next(outputs) for _ in form.slots], cells[key])
        for key, form in joined.items()
    }
    aliasing.link(heap, cells)
    for place in places:
        value = merged[spokesman[place]]
        if place in kept:
            before, added = kept[place]
            value = sparse.Sparse(items=(*before, *(merged[spokesman[key]] for key in added)))
        store(heap, place, value, place in inherited)
    return merged[spokesman[_RESULT]]


def _emit_if(
    condition: Tensor, paths: tuple[Path, Path], pairs: list[tuple[Slot, Filling, Filling]]
) -> list[Value]:
    scopes = [path.scope for path in paths if path.scope is not None]
    graphs = [scope.graph for scope in scopes]
    inner = defined_in(*graphs)
    chosen: dict[tuple[Slot, Filling, Filling], Value] = {}
    results: dict[tuple[Slot, Filling, Filling], Type] = {}
    for pair in dict.fromkeys(pairs):
        slot, *both = pair
        of = slots.common_type(slot, both, inner)
        simple = None in both or both[0] is both[1] or not (slot.rank or slot.sequence)
        if simple and inner.isdisjoint(both):
            chosen[pair] = slots.filled(_select(condition, slot, *both), of)
            continue
        results[pair] = of
        for scope, filling in zip(scopes, both):
            with current().inside(scope):
                scope.graph.outputs.append(slots.filled(filling, of))
    if results or any(node.contains("Check") for graph in graphs for node in graph.nodes):
        made = control.emit_if(condition.value, graphs[0], graphs[1], list(results.values()))
        chosen.update(zip(results, made))
    return [chosen[pair] for pair in pairs]


def _select(condition: Tensor, slot: Slot, a: Filling, b: Filling) -> Filling:
    if slot == Slot(BOOL, 0) and isinstance(a, Value) and isinstance(b, Value) and a is not b:
        for flag, known, other in ((condition, a, b), (~condition, b, a)):
            if known.const is not None and known.const:
                return (flag | Tensor(other)).value
    return slots.select(slot, [(condition, a), (~condition, b)])
