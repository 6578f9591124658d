"""How libraries teach the interpreter their functions and classes.

A target is a function, matched by identity, or `member(cls, "name")`: a method, operator or
attribute of a class and its subclasses. Members of `np.ndarray` also serve NumPy scalars.

There are three kinds of definition:

- A `rule` computes on values. It has the target's signature. Arrays and Variables arrive as
  `Tensor`, and so do Python and NumPy scalars that are known only at run time; static scalars
  arrive as they are. A list or tuple of run-time length arrives as `TensorList`. It may return any
  of these, nested in tuples and lists, and it must set the kind of each tensor that it returns. It
  raises what the target would raise, or `Unsupported`.
- A `replacement` is Python that is compiled instead of the target.
- An `intrinsic` gets the interpreter and then the raw arguments, and works on the heap.

A call to a `pure` function whose arguments are all static is made natively, in preference to any
of these. Python functions with no definition are compiled from their source.
"""

from __future__ import annotations

import dataclasses
import enum
from collections.abc import Callable, Hashable
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from ch2o.pyvalue import PyValue

if TYPE_CHECKING:
    from ch2o.interpreter.calls.rule_calls import Call

Function = TypeVar("Function", bound=Callable[..., PyValue])

# Where gradients are taken, it sees each application of a rule, with its arguments and its result.
Observer = Callable[["Call", list[PyValue], PyValue], None]
Product = Callable[..., PyValue]  # from the parts of a decomposition, as arrays, to the whole


class Style(enum.StrEnum):
    RULE = enum.auto()
    REPLACEMENT = enum.auto()
    INTRINSIC = enum.auto()


class Memory(enum.Enum):
    """How a rule's result relates to its first argument."""

    FRESH = enum.auto()  # it shares no memory, and is C-contiguous if the arguments are, or slices
    FRESH_CONTIGUOUS = enum.auto()  # it shares no memory, and is C-contiguous
    FRESH_ANY_LAYOUT = enum.auto()  # it shares no memory, and may lie in memory in any order
    FRESH_READ_ONLY = enum.auto()  # it shares no memory, and writing to it raises
    VIEW = enum.auto()  # the rule only moves elements, and the result is a view where NumPy's is
    SURE_VIEW = enum.auto()  # a view even where NumPy's `reshape` would copy
    READ_ONLY_VIEW = enum.auto()  # a view, and writing to it raises
    REPEATING_VIEW = enum.auto()  # a view that may hold an element twice: writing to it is refused
    VIEW_IF_CONTIGUOUS = enum.auto()  # a view of a C-contiguous argument, and a copy of any other
    MAYBE_SHARED = enum.auto()  # after a write to either one, reading the other is refused
    MAYBE_SHARED_ANY_LAYOUT = enum.auto()  # the same, and it may lie in memory in any order
    UPDATES = enum.auto()  # the rule gives the argument's new contents, and the call gives None
    UPDATES_AND_RETURNS = enum.auto()  # the same, but the call gives the argument, as `+=` does


class Member(NamedTuple):
    owner: type
    name: str
    is_attribute: bool = False


@dataclasses.dataclass(frozen=True, eq=False)
class Definition:
    style: Style
    function: Callable[..., PyValue]
    memory: Memory | Callable[..., Memory] = Memory.FRESH
    ignores_kinds: bool = False
    observer: Observer | None = None
    relays: bool = False


FUNCTIONS: dict[int, tuple[PyValue, Definition]] = {}
MEMBERS: dict[tuple[type, str], tuple[Member, Definition]] = {}
TAKING_COMPLEX: list[PyValue] = []
ARBITRARY_SIGNS: list[tuple[PyValue, Product]] = []
# By a package's folder, the way out of whatever is refused in its source, which users do not edit.
# One way out serves for all, so the first such refusal ends the search for more.
WAYS_OUT: dict[str, str] = {}
PURITY_TESTS: list[Callable[[PyValue], bool]] = []


def member(owner: type, name: str) -> Member:
    """A method or operator. Its definition gets the instance first."""
    return Member(owner, name)


def attribute(owner: type, name: str) -> Member:
    """A computed attribute. Its definition is called with the instance when it is read."""
    return Member(owner, name, is_attribute=True)


def _definer(
    targets: tuple[PyValue, ...], style: Style, **options: PyValue
) -> Callable[[Function], Function]:
    def define(function: Function) -> Function:
        for target in targets:
            definition = Definition(style, function, **options)  # each is vouched for alone
            if isinstance(target, Member):
                MEMBERS[target.owner, target.name] = target, definition
            else:
                FUNCTIONS[id(target)] = target, definition
        return function

    return define


def rule(
    *targets: Hashable,
    memory: Memory | Callable[..., Memory] = Memory.FRESH,
    ignores_kinds: bool = False,
    observer: Observer | None = None,
) -> Callable[[Function], Function]:
    """Define targets by a rule.

    `memory` may be a function of the rule's arguments. With `ignores_kinds`, a value that is an
    ndarray on one path and a Variable on another is passed as either, with no `If`.
    """
    return _definer(
        targets, Style.RULE, memory=memory, ignores_kinds=ignores_kinds, observer=observer
    )


def replacement(*targets: Hashable) -> Callable[[Function], Function]:
    return _definer(targets, Style.REPLACEMENT)


def intrinsic(*targets: Hashable, relays: bool = False) -> Callable[[Function], Function]:
    """With `relays`, it only hands its keywords to another call: see `objects/keywords.py`."""
    return _definer(targets, Style.INTRINSIC, relays=relays)


def pure(test: Function) -> Function:
    """Register a test for callables with no effects, whose result depends only on the arguments.

    A method is offered as the function or descriptor in its class.
    """
    PURITY_TESTS.append(test)
    return test


def takes_complex(*targets: PyValue) -> None:
    """Vouch for the targets' rules on complex numbers. Every other rule refuses them."""
    TAKING_COMPLEX.extend(targets)


def has_arbitrary_signs(function: PyValue, product: Product) -> None:
    """Tell `verify` that the function's rule may give other orthonormal factors than it does."""
    ARBITRARY_SIGNS.append((function, product))


def is_for_complex(definition: Definition) -> bool:
    entries = (
        MEMBERS.get(each[:2]) if isinstance(each, Member) else FUNCTIONS.get(id(each))
        for each in TAKING_COMPLEX
    )
    return any(entry and entry[1] is definition for entry in entries)


def definition_of(function: PyValue) -> Definition | None:
    entry = FUNCTIONS.get(id(function))
    return None if entry is None else entry[1]


def is_pure(function: PyValue) -> bool:
    return any(test(function) for test in PURITY_TESTS)
