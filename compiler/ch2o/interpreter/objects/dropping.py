"""Closes the generators that a returning function drops.

CPython closes a suspended generator on dropping the last reference. That moment is known if nothing
else holds it, or only a local. Otherwise leaving it inside `try`/`finally` or `with` is refused.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from ch2o.errors import Unsupported
from ch2o.interpreter.joins import packing
from ch2o.interpreter.objects import references
from ch2o.interpreter.objects.iteration import OWED, Generator, resume
from ch2o.interpreter.state.frames import RESULT, Frame
from ch2o.interpreter.state.values import identical, narrow

if TYPE_CHECKING:
    from ch2o.interpreter.machine import Interpreter


def close_locals(vm: Interpreter, frame: Frame) -> None:
    """As a call returns, close the generators that die with it."""
    heap, outermost = vm.heap, vm.frames[0]
    if outermost.suspended_at is None:
        return
    returned = list(packing.leaves(heap.read(frame, RESULT)))
    for name in heap.attribute_names(frame):
        made = narrow(heap.entries.get((id(frame), name)))
        if (
            isinstance(made, Generator)
            and narrow(heap.read(made, "owes")) is True
            and heap.age_of(id(made)) > heap.age_of(id(frame))
            and name not in frame.names.captured
            and not references.is_held(heap, made, lambda owner: owner is frame, returned)
        ):
            resume(vm, made, closing=True)
    if frame is outermost and not identical(narrow(heap.read(frame, OWED)), 0):
        cause = "this generator may be left suspended inside `try` or `with`"
        way_out = "When it would clean up is not known: call its `close()`, or run it to its end."
        vm.refuse(Unsupported(cause, way_out, frame.suspended_at))
