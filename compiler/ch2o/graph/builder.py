"""Appends nodes to the graph under construction, folding and sharing them as it goes."""

from __future__ import annotations

import contextlib
import contextvars
import dataclasses
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Any, Generic, TypeVar

from ch2o import progress
from ch2o.errors import Location, Unsupported
from ch2o.graph.folding import fold
from ch2o.graph.ir import Graph, Node, Type, Value
from ch2o.graph.operators import COMMUTATIVE, PURE
from ch2o.graph.sizes import Size

import numpy as np
from numpy.typing import ArrayLike

MOST_NODES = 500_000
SMALL_CONSTANT = 64  # elements

_Key = TypeVar("_Key", bound=Hashable)
_Fact = TypeVar("_Fact")
_active: contextvars.ContextVar[Builder] = contextvars.ContextVar("builder")


def current() -> Builder:
    return _active.get()


class Table(Generic[_Key, _Fact]):
    """One kind of fact about the graph being built.

    A fact holds from where it is noted to the end of that graph, its subgraphs included.
    """

    def get(self, key: _Key) -> _Fact | None:
        entry = self, key
        for scope in reversed(current().scopes):
            fact: _Fact | None = scope.known.get(entry)
            if fact is not None:
                return fact
        return None

    def __setitem__(self, key: _Key, fact: _Fact) -> None:
        current().scope.known[self, key] = fact


RESULTS = Table[Hashable, list[Value]]()  # of the node that has a `node_key`
_LENGTHS = Table[Size, Value]()
_TRUTHS = Table[Value, bool]()


@dataclasses.dataclass(eq=False)
class Scope:
    """A graph being built, with the facts of all the tables in the order of their noting."""

    graph: Graph
    known: dict[tuple[object, Hashable], Any] = dataclasses.field(default_factory=dict)
    _indexed: dict[Node, None] = dataclasses.field(default_factory=dict, init=False)

    def holds(self, node: Node) -> bool:
        """Whether it is one of the graph's own nodes, in constant time on average."""
        nodes, indexed = self.graph.nodes, self._indexed
        while indexed and nodes[len(indexed) - 1 : len(indexed)] != [next(reversed(indexed))]:
            indexed.popitem()  # the graph was rewound, or nodes were taken out or put in
        indexed.update(dict.fromkeys(nodes[len(indexed) :]))
        return node in indexed

    def sharing(self, graph: Graph) -> Scope:
        """A scope for `graph` that reuses this one's nodes, without its assumptions."""
        return Scope(graph, {k: v for k, v in self.known.items() if k[0] is not _TRUTHS})


class Builder:
    def __init__(self, differentiable: bool = False) -> None:
        self.graph = Graph()
        self.scopes = [Scope(self.graph)]
        self.location: Location | None = None
        self.differentiable = differentiable  # whether to record where gradients stop
        self.takes_gradients = False  # whether that is only for gradients inside the model
        self.pinnable: dict[tuple[Value, int | str], int | float] = {}  # with the example's value
        self.minimums: dict[tuple[Value, int], tuple[int, Location | None]] = {}  # of input axes
        self.starts_as: dict[Value, Value] = {}  # each loop variable's value on the first trip
        self.unset: set[Value] = set()  # the loop variables whose first value nothing reads
        self.warnings: dict[str, None] = {}
        self.idle_steps = 0  # the interpreter's, since the last node
        self._constants: dict[Hashable, Value] = {}
        self._emitted = 0

    @contextlib.contextmanager
    def activate(self) -> Iterator[Builder]:
        token = _active.set(self)
        try:
            yield self
        finally:
            _active.reset(token)

    @property
    def scope(self) -> Scope:
        return self.scopes[-1]

    @contextlib.contextmanager
    def inside(self, scope: Scope) -> Iterator[Scope]:
        """Build in a subgraph of the current graph."""
        self.scopes.append(scope)
        try:
            yield scope
        finally:
            self.scopes.pop()

    def depth_of(self, value: Value) -> int | None:
        """Which of the open graphs defines a value, counting from the main one."""
        for depth, scope in reversed(list(enumerate(self.scopes))):
            if scope.holds(value.node) if value.node else value in scope.graph.inputs:
                return depth
        return None

    @contextlib.contextmanager
    def outside(self, depth: int) -> Iterator[None]:
        """Build in an enclosing graph, before the node that the open subgraphs will belong to."""
        scopes, self.scopes = self.scopes, self.scopes[: depth + 1]
        try:
            yield
        finally:
            self.scopes = scopes

    def splice(self, scope: Scope) -> None:
        """Move a finished subgraph's nodes into the current graph."""
        self.scope.graph.nodes.extend(scope.graph.nodes)
        self.scope.known.update(scope.known)

    def mark(self) -> tuple[int, int]:
        return len(self.scope.graph.nodes), len(self.scope.known)

    def rewind(self, mark: tuple[int, int]) -> None:
        """Forget what the current graph gained since `mark`."""
        del self.scope.graph.nodes[mark[0] :]
        while len(self.scope.known) > mark[1]:
            self.scope.known.popitem()

    def forget(self) -> None:
        """Drop what is known in the current graph, whose nodes a pass has changed."""
        self.scope.known.clear()

    def length_equal_to(self, size: Size) -> Value | None:
        """A scalar in sight that was read from an axis of this size."""
        return _LENGTHS.get(size)

    def note_length(self, size: Size, scalar: Value) -> None:
        _LENGTHS[size] = scalar

    def assume(self, condition: Value, truth: bool) -> None:
        """Note that a bool scalar has this value from here on."""
        _TRUTHS[condition] = truth
        if node := condition.made_by("Not"):
            self.assume(node.inputs[0], not truth)
        elif node := condition.made_by("And" if truth else "Or"):
            for operand in node.inputs:
                if _TRUTHS.get(operand) is None:
                    self.assume(operand, truth)

    def truth(self, condition: Value) -> bool | None:
        """The value of a bool scalar here, if it is known."""
        if condition.const is not None:
            return bool(condition.const)
        known = _TRUTHS.get(condition)
        if known is None and (node := condition.made_by("Not")):
            opposite = self.truth(node.inputs[0])
            return None if opposite is None else not opposite
        return known

    def holds_size(self, size: Size) -> bool:
        """Whether some tensor's axis has this size, which proves that it is not negative."""
        return _LENGTHS.get(size) is not None

    def warn(self, message: str) -> None:
        self.warnings[f"{self.location.user}: {message}" if self.location else message] = None

    def constant(self, array: ArrayLike, name: str | None = None) -> Value:
        array = np.asarray(array)
        small = array.size <= SMALL_CONSTANT and name is None
        key = (array.dtype, array.shape, array.tobytes()) if small else None
        if key not in self._constants:
            value = Value(Type(array.dtype, array.shape), name=name)
            value.const = array
            if not small:
                return value
            self._constants[key] = value
        return self._constants[key]

    def emit(
        self, op: str, inputs: Sequence[Value | None], results: Sequence[Type], **attributes: object
    ) -> list[Value]:
        """Add a node whose results have the given types. Every size in them must be proven."""
        if len(results) == 1 and (array := fold(op, inputs, results[0], attributes)) is not None:
            return [self.constant(array)]
        key = node_key(op, inputs, len(results), attributes)
        if key is not None and (outputs := RESULTS.get(key)) is not None:
            return outputs
        self._emitted += 1
        self.idle_steps = 0
        if self._emitted % 100 == 0 and self.location:
            progress.note(f"{self.location.user} {self.location.link}".rstrip())
        if self._emitted > MOST_NODES:
            raise Unsupported(
                f"the graph grew past {MOST_NODES:,} nodes",
                "Loop over an array or a run-time range, so that the loop is not unrolled.",
            )
        node = Node(op, list(inputs), attributes, self.location)
        node.outputs = [Value(result, node) for result in results]
        self.scope.graph.nodes.append(node)
        if key is not None:
            RESULTS[key] = node.outputs
        return node.outputs


def node_key(
    op: str, inputs: Sequence[Value | None], results: int, attributes: Mapping[str, object]
) -> Hashable | None:
    """Equal for nodes that compute the same; None for a node that must not be shared."""
    if op not in PURE or op == "SequenceEmpty":  # each empty sequence has a type of its own
        return None
    frozen: list[Hashable] = []
    for name, value in attributes.items():
        if isinstance(value, Graph):
            return None
        if isinstance(value, np.ndarray):
            value = value.dtype, value.shape, value.tobytes()
        frozen.append((name, tuple(value) if isinstance(value, list) else value))
    operands = frozenset(inputs) if op in COMMUTATIVE else tuple(inputs)
    return op, operands, results, frozenset(frozen)
