"""The state of one evaluation, and the operations that libraries build on.

Every operation runs inside `Interpreter.attempt`, which lets it be written for values of one type:

    h = None if n == 0 else x        `h` is a choice: None or an array, by a run-time flag
    y = h + 1                        the sum decides `h`, which raises `Undecided`

`attempt` undoes what the sum has written, does it again for each value of the flag, and joins the
results with an `If`. Here the first raises, so that side becomes a check that fails the run.

`attempt` also sorts whatever else comes out of an operation:

    Unsupported      is noted, and the result is UNKNOWN, so that one pass finds many refusals
    an exception     becomes `Raised` if Python would raise it, and `Fault` if it is our accident
    any signal       passes on
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable, Mapping, Sequence

from ch2o import source
from ch2o.errors import Location, Unsupported
from ch2o.graph.builder import current
from ch2o.graph.dependence import sources
from ch2o.graph.ir import Node, Value
from ch2o.interpreter.calls import blame, container_uses
from ch2o.interpreter.joins import branching, sparse
from ch2o.interpreter.joins.packing import can_be_tracked
from ch2o.interpreter.joins.widening import Guess
from ch2o.interpreter.objects import attributes, iteration, labels, mirroring, operators
from ch2o.interpreter.registry import WAYS_OUT
from ch2o.interpreter.state import views
from ch2o.interpreter.state.frames import Frame
from ch2o.interpreter.state.heap import MAY_SHARE, Heap, Place, refuse
from ch2o.interpreter.state.identities import name_of
from ch2o.interpreter.state.plan import LoopRecord, Plan
from ch2o.interpreter.state.signals import (
    Abandoned,
    Degenerate,
    LimitExceeded,
    Raised,
    Signal,
    Undecided,
    signal_of,
)
from ch2o.interpreter.state.values import (
    UNKNOWN,
    UNSET,
    Array,
    Bound,
    Choice,
    Defined,
    Flag,
    Poison,
    narrow,
)
from ch2o.interpreter.syntax import try_with
from ch2o.process import Headroom
from ch2o.pyvalue import PyValue
from ch2o.tensor import NeedsStatic, Tensor
from ch2o.tensor.core import as_tensor

import gast

_MOST_REFUSALS = 20
_PYTHON_FRAMES = 100  # of ours, that each call of the model's may take
_SPARE_CALLS = 10  # whose frames serve long expressions and nested blocks


class Interpreter:
    """Evaluates Python on values that may be known only at run time.

    An operation is written as if each value had one type. It calls `decide` on a value, and
    `attempt` does it again for each possibility. So it must not decide the result of another
    operation that it started, except in an `attempt` of its own.
    """

    def __init__(
        self,
        plan: Plan,
        names: dict[int, str],
        overrides: Mapping[PyValue, PyValue],
        headroom: Headroom,
    ) -> None:
        self.plan, self.heap, self.overrides = plan, Heap(names, plan.tracked), dict(overrides)
        self.heap.mirror = functools.partial(mirroring.mirror, self)
        self.heap.identities.site = lambda: (self.site(), self.trips)
        self.headroom = headroom
        self.frames: list[Frame] = []
        self.refusals: list[Unsupported] = []
        self.mistakes: list[Raised] = []  # under run-time conditions
        self.handling: list[Raised] = []
        # What handlers that raise again may turn a node's failure into.
        self.raised_instead: dict[Node, set[type[BaseException]]] = {}
        self.containers = container_uses.Watch(self.heap)
        self.contexts: tuple[try_with.NativeContext, ...] = ()  # those that are entered
        self.static_steps = 0  # items that `next` has taken from what must be unrolled
        self.usually_true: set[Value] = set()  # the flags that rule out degenerate cases
        self.loops: list[LoopRecord] = []
        self.open_loops: list[LoopRecord] = []
        self.seeds: dict[Hashable, dict[Place, Guess]] = {}
        self.rolled: set[Hashable] = set()  # the sites of loops that would not unroll
        self.sites: dict[Hashable, PyValue] = {}
        self.trips: Hashable = ()  # which trip of each unrolled loop this is
        self.copies = 1  # how many times those loops repeat the current code
        self.options: set[Value] = set()  # the numbers that the model takes through `**kwargs`
        self.conditions: dict[Value, Location | None] = {}  # where each was last branched on
        self.label_positions: dict[Hashable, range] = {}  # see `objects/labels.py`
        self.order_matters: set[int] = set()  # the ids of dicts that were iterated over
        self.last_return: Location | None = None  # where faults of the result are reported

    def at(self, frame: Frame, node: gast.AST) -> None:
        home, line = frame.home, node.lineno
        columns = node.col_offset, node.end_col_offset if node.end_lineno == line else None
        text = source.line_text(home.file, line)
        current().location = Location(
            home.file, line, frame.title, text, columns, frame.link, home.internal, frame.caller
        )

    def site(self) -> Hashable:
        """Names the current place in the source and the calls that led to it."""
        location = current().location
        return location and tuple((at.file, at.line, at.columns) for at in location.stack())

    def attempt(self, operation: Callable[[], PyValue]) -> PyValue:
        """Run an operation. If it is refused, note that and give UNKNOWN."""
        builder, heap = current(), self.heap
        location, question = builder.location, None
        heap.begin()
        try:
            return operation()
        except Undecided as undecided:
            question = undecided
        except Abandoned:
            return UNKNOWN
        except Signal:
            raise
        except Unsupported as refusal:
            return self.refuse(refusal)
        except Exception as error:
            raise signal_of(error, builder.location) from None
        finally:
            heap.commit() if question is None else heap.rollback()
            builder.location = location
        if isinstance(question, labels.Unread):
            return labels.for_each_text(self, question.label, operation)
        if isinstance(question, Degenerate):
            self.usually_true.add(question.flag.value)
            if self.plan.fails_if_degenerate:
                builder.warn(f"a run fails if {question.error}")
                self.fail_if(~question.flag, question.error)
                return self.attempt(operation)
        return branching.fork(self, question, operation)

    def refuse(self, refusal: Unsupported) -> PyValue:
        refusal.location = refusal.location or current().location
        self._note_doubts(refusal)
        packages_way_out = _way_out_of_package(refusal)
        refusal.way_out = packages_way_out or refusal.way_out
        if sparse.MISUSED.cause in refusal.cause:
            self.plan.make_lists_dense()
        self.plan.split_calls()
        if isinstance(refusal, NeedsStatic):
            self.plan.make_static(refusal.sources, self.loops, refusal.location)
        self.plan.pin_keys()
        if isinstance(refusal, LimitExceeded):
            self.plan.loop_recursion([frame.node for frame in self.frames])
            raise refusal
        if MAY_SHARE in refusal.cause:
            self.plan.keep_objects()
        self.plan.exclude_degenerate(self.usually_true)
        self.plan.unroll(self.open_loops)
        self.refusals.append(refusal)
        count = len({(each.cause, str(each.location)) for each in self.refusals})
        if packages_way_out or count >= _MOST_REFUSALS:
            raise LimitExceeded(refusal.cause, refusal.way_out, refusal.location)
        return UNKNOWN

    def _note_doubts(self, refusal: Unsupported) -> None:
        """Tracking is the last resort, unless it has begun."""
        for cause, classes in self.heap.doubts.items():
            if cause in refusal.cause:
                self.plan.doubted.update(map(name_of, filter(can_be_tracked, classes)))
        if self.plan.tracked:
            self.plan.track_identities()

    def decide(self, value: PyValue) -> PyValue:
        """The value as one type."""
        value = narrow(value)
        if isinstance(value, Choice):
            flags = [flag for flag, _ in value.options]
            half, either = max(1, len(flags) // 2), as_tensor(False)
            for flag in flags[:half]:
                either = either | flag
            raise Undecided(either, are_alike(value), flags[half:])
        if isinstance(value, Poison):
            raise refuse(value)
        return (
            self.heap.wrap(value)
            if self.plan.initialised and id(value) in self.heap.names
            else value
        )

    def pin_options(self, value: PyValue) -> None:
        """Start again with options pinned, if they alone tell what a choice is."""
        if self.options and isinstance(value := narrow(value), Choice):
            needed = sources(*((flag.value, "value") for flag, _ in value.options))
            if all(source in self.options for source, _ in needed):
                self.plan.make_static(needed, [], current().location)

    def any_option(self, value: PyValue, test: Callable[[PyValue], Flag]) -> Flag:
        """A test of a value's type, answered from a choice's own flags."""
        value = narrow(value)
        if not isinstance(value, Choice):
            return test(self.decide(value))
        answers = [(flag, self.any_option(option, test)) for flag, option in value.options]
        if all(answer is True for _, answer in answers):
            return True
        either = as_tensor(False)
        for flag, answer in answers:
            either = either | (flag & answer)
        result: Flag = narrow(either)
        return result

    def present(self, value: PyValue, missing: Callable[[], Exception]) -> PyValue:
        """What a place holds. Where it holds nothing, the model raises."""
        if isinstance(value, Choice):
            for flag, option in value.options:
                if option is UNSET:
                    self.fail_if(flag, missing())
            value = narrow(value)
        if value is UNSET:
            self.fail_if(True, missing())
        if isinstance(value, Poison) and value is not UNKNOWN:
            return self.refuse(Unsupported(value.cause, value.way_out))
        return value

    def fail_if(self, condition: Flag, error: Exception) -> None:
        branching.fail_if(condition, Raised(error, current().location, "python"))

    def branch(
        self, condition: Flag, then: Callable[[], PyValue], otherwise: Callable[[], PyValue]
    ) -> PyValue:
        if isinstance(condition, Tensor):
            self.conditions[condition.value] = current().location
        try:
            return branching.branch(self, condition, then, otherwise)
        except (Signal, Unsupported):
            raise
        except Exception as error:  # the enclosing `attempt` would know only the caller's line
            raise signal_of(error, current().location) from None

    def contents(self, array: Array) -> Tensor:
        return views.contents(self.heap, array)

    def call(
        self,
        function: PyValue,
        args: Sequence[PyValue] = (),
        keywords: Mapping[str, PyValue] | None = None,
    ) -> PyValue:
        self.headroom.reach(_PYTHON_FRAMES * (len(self.frames) + _SPARE_CALLS))
        self.containers.note_call(function, args, keywords or {})
        return self.attempt(lambda: blame.call(self, function, list(args), dict(keywords or {})))

    def call_method(self, instance: PyValue, name: str, *args: PyValue) -> PyValue:
        return self.call(self.get_attribute(instance, name), args)

    def get_attribute(self, instance: PyValue, name: str, default: PyValue = UNSET) -> PyValue:
        self.containers.note(instance)
        with try_with.catching(self, AttributeError if default is not UNSET else ()):
            return self.attempt(lambda: attributes.get(self, self.decide(instance), name, default))

    def set_attribute(self, instance: PyValue, name: str, value: PyValue) -> None:
        """UNSET deletes it."""
        self.attempt(lambda: attributes.assign(self, self.decide(instance), name, value))

    def truth(self, value: PyValue) -> Flag:
        return operators.truth(self, value)

    def binary(self, name: str, a: PyValue, b: PyValue, in_place: bool = False) -> PyValue:
        """An arithmetic operator or a comparison, by its name in `operator`."""
        return operators.binary(self, name, a, b, in_place)

    def special(self, name: str, instance: PyValue, *args: PyValue) -> PyValue:
        """Call a method that Python looks up on the class, such as `__len__`."""
        return self.attempt(lambda: operators.special(self, name, self.decide(instance), args))

    def for_each(self, iterable: PyValue, body: Callable[[PyValue], Flag]) -> None:
        """Run `body` on each item, until it gives a true flag."""
        iteration.for_each(self, iterable, body)


def _way_out_of_package(refusal: Unsupported) -> str | None:
    for frame in refusal.location.stack() if refusal.location else ():
        for folder, way_out in WAYS_OUT.items():
            if frame.file.startswith(folder):
                return way_out
        if frame.is_users_own:
            break
    return None


def are_alike(choice: Choice) -> bool:
    """Whether the options are one tensor, or its methods, as objects of different classes."""
    options = [
        option.instance
        if isinstance(option, Bound) and isinstance(option.function, Defined)
        else option
        for _, option in choice.options
    ]
    return (
        all(isinstance(o, Array) for o in options) and len({o.tensor.value for o in options}) == 1
    )
