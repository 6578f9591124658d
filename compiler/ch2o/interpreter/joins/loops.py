"""Repetition: unrolled where that is short or needed, and otherwise a `Loop`.

    for i in range(3): ...           unrolled: static and short
    for layer in layers: ...         unrolled: the items are different objects
    for i in range(1000): ...        tried unrolled, and made a `Loop` once a trip emits nodes
    while h.sum() < 1: ...           a `Loop`, whose variables `widening.py` finds

If a value in a `Loop` turns out to have to be static, evaluation restarts with that loop unrolled.

A `while` loop's first trip stays outside the `Loop` if it flips a flag that it has read, as in
`if not first: ...; first = False`. The other trips then need no `If`, and more is known in them.
"""

from __future__ import annotations

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Hashable, Iterable
from typing import TYPE_CHECKING

from ch2o.graph import sizes
from ch2o.graph.builder import current
from ch2o.graph.ir import Type, Value
from ch2o.interpreter.joins import slots
from ch2o.interpreter.joins.branching import fail_if
from ch2o.interpreter.joins.forms import Fixed, Form
from ch2o.interpreter.joins.paths import Path
from ch2o.interpreter.joins.widening import Widening
from ch2o.interpreter.state import budget
from ch2o.interpreter.state.frames import Frame, LoopScope
from ch2o.interpreter.state.heap import Changes, Place
from ch2o.interpreter.state.plan import LoopRecord
from ch2o.interpreter.state.signals import LimitExceeded
from ch2o.interpreter.state.values import ATOMS, Flag, Marker, from_tensor, identical, narrow
from ch2o.pyvalue import PyValue
from ch2o.tensor import Int, Tensor
from ch2o.tensor.control import Body
from ch2o.tensor.core import as_tensor, symbolic

if TYPE_CHECKING:
    from ch2o.interpreter.machine import Interpreter

SHORT = 64  # trips that emit nodes, counted over all enclosing unrolled loops
MOST_TRIPS = 20_000
_MOST_STATIC_TRIPS = 2_000  # before trying a Loop
_MOST_NESTED_TRIPS = 50_000  # of loops inside one another, in all
_MOST_LAYERS = 512  # trips that take objects from a static list with `next`
_MOST_ROUNDS = 40


@dataclasses.dataclass
class Repetition:
    """`trip(i)` is run for each `i` below `count()`, until it gives a true flag.

    `count` is asked again after each trip, and None is no limit. `enter` is the condition of the
    first trip. With `unrolls`, `i` has to be static. With `peels`, `i` is not used.
    """

    trip: Callable[[Int], Flag]
    count: Callable[[], Int | None] = lambda: None
    enter: Flag = True
    unrolls: bool = False
    peels: bool = False
    dead: Callable[[], set[Place]] = set  # the places that need not be carried


def negate(flag: Flag) -> Flag:
    return as_flag(~flag) if isinstance(flag, Tensor) else not flag


def both(a: Flag, b: Flag) -> Flag:
    if isinstance(a, Tensor) and isinstance(b, Tensor):
        return as_flag(a & b)
    return (a if b else False) if isinstance(a, Tensor) else (b if a else False)


def every(flags: Iterable[Flag]) -> Flag:
    result: Flag = True
    for flag in flags:
        result = both(result, flag)
    return result


def _within(i: Int, count: Int | None) -> Flag:
    return count is None or as_flag(from_tensor(i < count))


def _is_bounded(count: Int | None) -> bool:
    return count is not None and sizes.at_most(symbolic(count), MOST_TRIPS)


def repeat(vm: Interpreter, loop: Repetition) -> None:
    site, count = vm.site(), loop.count()
    static = not isinstance(count, Tensor) and not isinstance(narrow(loop.enter), Tensor)
    optional = static or _is_bounded(count)
    eager = optional and (loop.unrolls or site in vm.plan.unrolled)
    goes_on = _unroll(vm, loop, eager) if eager or (static and site not in vm.rolled) else None
    if goes_on is not None:
        loop = dataclasses.replace(loop, enter=goes_on)
    elif static:
        vm.rolled.add(site)
    if goes_on is not False:
        _emit_loop(vm, loop, LoopRecord(site, count, optional and not eager, vm.heap.now))


def _unroll(vm: Interpreter, loop: Repetition, eager: bool) -> Flag | None:
    """Unroll trips, and tell whether more follow. Or leave everything as it was and give None."""
    builder, heap = current(), vm.heap
    mark, mistakes = builder.mark(), len(vm.mistakes)
    goes_on: Flag | None = False
    location, trips, copies = builder.location, vm.trips, vm.copies
    heap.begin()
    try:
        goes_on = _run_trips(vm, loop, eager)
    finally:
        builder.location, vm.trips, vm.copies = location, trips, copies
        if goes_on is not None:
            heap.commit()
        else:
            heap.rollback()
            builder.rewind(mark)
            del vm.mistakes[mistakes:]
    return goes_on


def _run_trips(vm: Interpreter, loop: Repetition, eager: bool) -> Flag | None:
    """Unless `eager`, give up on a loop that is long or that ends on a run-time condition."""
    builder, outer_trips, outer_copies = current(), vm.trips, vm.copies
    location, emitted, going = builder.location, len(builder.scope.graph.nodes), loop.enter
    steps, since = vm.static_steps, vm.heap.now
    read: Changes = {}
    for i in range(MOST_TRIPS + 1):
        builder.location = location
        count = loop.count()
        going = both(narrow(going), _within(i, count))
        if going is False or (vm.refusals and i > SHORT):
            return False
        known = count if isinstance(count, int) else i + 1
        emits = len(builder.scope.graph.nodes) > emitted
        long = known * outer_copies > (SHORT if emits else _MOST_NESTED_TRIPS)
        long = long or known > _MOST_STATIC_TRIPS or budget.is_low()
        if going is not True and not (eager and _is_bounded(count)):
            return going if i == 1 and loop.peels and _flips_a_flag(vm, read, since) else None
        takes_layers = vm.static_steps > steps and known <= _MOST_LAYERS
        if long and known > 1 and not (eager or takes_layers):
            return None
        _count_trip(vm, eager)
        vm.trips = (outer_trips, i)
        vm.copies = outer_copies if loop.unrolls else outer_copies * known
        with vm.heap.watching() if loop.peels and not i else contextlib.nullcontext(read) as read:
            ended = vm.branch(going, functools.partial(loop.trip, i), lambda: True)
        going = negate(as_flag(ended))
    raise LimitExceeded(
        f"this loop has to be unrolled, and has not ended after {MOST_TRIPS:,} trips",
        "Make it shorter, or keep what must be static out of its variables.",
        location,
    )


def _count_trip(vm: Interpreter, forced: bool) -> None:
    budget.take_step()
    if forced and vm.frames:
        vm.frames[-1].forced_trips += 1
        if vm.frames[-1].forced_trips > _MOST_NESTED_TRIPS:
            raise LimitExceeded(
                f"these loops have to be unrolled, and make more than {_MOST_NESTED_TRIPS:,} trips",
                "Make them shorter, or loop over arrays or ranges.",
                current().location,
            )


def _flips_a_flag(vm: Interpreter, read: Changes, since: int) -> bool:
    return any(
        type(value) is bool
        and isinstance(place[1], str)
        and vm.heap.age_of(place[0]) < since
        and vm.heap.peek(place) is (not value)
        for place, value in read.items()
    )


def as_flag(value: PyValue) -> Flag:
    """After a refusal a flag may be unknown, and then the loop ends."""
    value = narrow(value)
    return value if isinstance(value, bool | Tensor) else True


def _emit_loop(vm: Interpreter, loop: Repetition, record: LoopRecord) -> None:
    builder, carried = current(), Widening(vm, loop.dead())
    location, count, mistakes = builder.location, record.count, len(vm.mistakes)
    entered = both(narrow(loop.enter), _within(0, count))
    if entered is False:
        return
    if vm.open_loops:
        _seed(vm, carried, record.site)
    vm.loops.append(record)
    for _ in range(_MOST_ROUNDS):
        del vm.mistakes[mistakes:]
        body = Body()
        trip = _evaluate_trip(vm, loop, record, carried, body)
        builder.location = location
        if trip.raised:
            if trip.raised.is_slip and entered is not True:
                vm.mistakes.append(trip.raised)
            return fail_if(entered, trip.raised)
        if not carried.widen(trip):
            break
    else:
        raise LimitExceeded("the types of this loop's variables do not settle")
    guesses = carried.guesses.items()
    vm.seeds[record.site, vm.trips] = {p: g for p, g in guesses if _is_portable(g.form)}

    again, fixed_count = trip.result if isinstance(trip.result, tuple) else (False, True)
    if again is True and count is None:
        if vm.refusals:
            return
        raise LimitExceeded("this loop never ends", "Give it a condition, a `break` or a `return`.")
    variables = carried.variables()
    starts = [slots.filled(start, of) for of, start, _ in variables]
    with body.building():
        ends = [slots.filled(end, of) for of, _, end in variables]
    enter = narrow(loop.enter) if fixed_count is True else entered
    finals, _ = body.finish(
        count if fixed_count is True else None,
        None if enter is True else enter,
        starts,
        None if again is True else as_tensor(again).value,
        ends,
    )
    if entered is True:  # what the last trip leaves is then known
        finals = [end if end.const is not None else final for end, final in zip(ends, finals)]
    results = iter(finals)
    carried.assign(lambda of, start: next(results))


def _evaluate_trip(
    vm: Interpreter, loop: Repetition, record: LoopRecord, carried: Widening, body: Body
) -> Path:
    def carry(of: Type, start: slots.Filling) -> Value:
        value = body.carry(of)
        if isinstance(start, Value):
            current().starts_as[value] = start
        elif start is None:
            current().unset.add(value)
        return value

    def run() -> tuple[Flag, bool]:
        again = negate(as_flag(loop.trip(body.index)))
        count = loop.count()
        if identical(count, record.count) or (
            count is not None
            and record.count is not None
            and symbolic(count) == symbolic(record.count)
        ):
            return again, True
        return both(again, _within(body.index + 1, count)), False

    def start_and_run() -> PyValue:
        carried.assign(carry)
        record.variables.update(body.graph.inputs)
        if identities.tracked:
            identities.trip = vm.heap.reserve_trips(1)
        return vm.attempt(run)

    vm.open_loops.append(record)
    identities = vm.heap.identities
    copies, outer_trip = vm.copies, identities.trip
    vm.copies = 1 if copies <= SHORT else copies  # the rest of a large nest is not unrolled either
    try:
        return Path(vm, carried.before.since, body.scope).run(start_and_run)
    finally:
        vm.open_loops.pop()
        vm.copies, identities.trip = copies, outer_trip


def _seed(vm: Interpreter, carried: Widening, site: Hashable) -> None:
    """Reuse the last round's findings, or nested loops would take exponentially many rounds."""
    scopes = {each.node: each for frame in vm.frames for each in _scopes(frame)}
    for (identity, key), guess in vm.seeds.get((site, vm.trips), {}).items():
        owner = vm.heap.owners[identity]
        if isinstance(owner, Frame | LoopScope) and owner.node in scopes:
            carried.seed((id(scopes[owner.node]), key), guess)
        elif vm.heap.age_of(identity) < vm.open_loops[0].since:
            carried.seed((identity, key), guess)


def _scopes(frame: Frame) -> list[Frame | LoopScope]:
    return [frame, *frame.loops]


def _is_portable(form: Form) -> bool:
    if isinstance(form, Fixed):
        return isinstance(form.value, (*ATOMS, Marker))
    return all(map(_is_portable, form.children))
