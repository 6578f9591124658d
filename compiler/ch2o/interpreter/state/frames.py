"""Scopes of names, and what a function's tree says about its own."""

from __future__ import annotations

import builtins
import collections
import dataclasses
import types
from collections.abc import Callable, Hashable, Iterator

from ch2o.errors import Location
from ch2o.interpreter.state.heap import Key
from ch2o.interpreter.state.values import DEAD, Flag
from ch2o.pyvalue import PyValue

import gast

RESULT = Key("result", DEAD)
RETURNED = Key("returned", False)
LEAVING = Key("leaving", False)  # a return, break or continue is skipping statements
STOPPED = Key("stopped", False)  # of a loop: a break or return has ended it
ANNOTATED = Key("annotated", ())  # of a class body

FUNCTIONS = (gast.FunctionDef, gast.AsyncFunctionDef, gast.Lambda)
COMPREHENSIONS = (gast.ListComp, gast.SetComp, gast.DictComp, gast.GeneratorExp)


@dataclasses.dataclass(frozen=True)
class Names:
    own: frozenset[str]
    declared_global: frozenset[str] = frozenset()
    captured: frozenset[str] = frozenset()  # those of its own that a closure may read
    yields: bool = False
    returns: bool = False  # it yields, and also returns a value
    cleans_up: bool = False  # it yields inside `with`, or inside `try` with a `finally`
    catches_exit: bool = False  # it yields where a handler would catch GeneratorExit


@dataclasses.dataclass(frozen=True)
class Home:
    """What the functions nested in one real function share."""

    file: str
    globals: dict[str, PyValue]
    cells: dict[str, types.CellType]
    internal: bool
    class_name: str


@dataclasses.dataclass(eq=False)
class LoopScope:
    node: gast.AST
    breaks: bool = False  # whether any `break` of it has been evaluated


@dataclasses.dataclass(eq=False)
class Frame:
    """One call, class body or comprehension. The heap holds its names."""

    node: gast.AST
    title: str
    home: Home
    parent: Frame | None
    caller: Location | None
    link: str
    loops: list[LoopScope] = dataclasses.field(default_factory=list)
    forced_trips: int = 0  # of its loops that have to be unrolled
    outlives_return: bool = False  # a closure or a `finally` may read its names afterwards
    on_yield: Callable[[PyValue], Flag] | None = None
    suspended_at: Location | None = None  # in the outermost: see `dropping.close_locals`

    def __post_init__(self) -> None:
        self.names = names_of(self.node)

    def capture(self) -> None:
        """Note that a closure may read these names after the call has returned."""
        self.outlives_return = True
        if self.parent is not None:
            self.parent.capture()

    def exit_flags(self) -> list[tuple[Frame | LoopScope, Key]]:
        """The places that a `return` sets."""
        return [(self, RETURNED), (self, LEAVING), *((scope, STOPPED) for scope in self.loops)]

    def mangle(self, name: str) -> str:
        private = name.startswith("__") and not name.endswith("__") and self.home.class_name
        return f"_{self.home.class_name.lstrip('_')}{name}" if private else name

    def resolve(self, name: str) -> tuple[PyValue, Hashable]:
        """The owner and key of a variable's place."""
        frame: Frame | None = self
        while frame is not None and name not in frame.names.declared_global:
            if isinstance(frame.node, gast.ClassDef) and frame is not self:
                if name == "__class__":
                    return frame, name
            elif name in frame.names.own:
                return frame, self.mangle(name)
            frame = frame.parent
        name = self.mangle(name)
        if frame is None and name in self.home.cells:
            return self.home.cells[name], "cell_contents"
        return self.home.globals, name

    def builtin(self, name: str, default: PyValue) -> PyValue:
        table = self.home.globals.get("__builtins__", builtins)
        return (table if isinstance(table, dict) else vars(table)).get(name, default)


def parameters(node: gast.AST) -> list[gast.AST]:
    spec = node.args
    starred = [each for each in (spec.vararg, spec.kwarg) if each is not None]
    return [*spec.posonlyargs, *spec.args, *spec.kwonlyargs, *starred]


def names_of(node: gast.AST) -> Names:
    if not hasattr(node, "ch2o_names"):
        node.ch2o_names = _analyse(node)
    names: Names = node.ch2o_names
    return names


def _analyse(scope: gast.AST) -> Names:
    if isinstance(scope, COMPREHENSIONS):
        targets = (node for each in scope.generators for node in gast.walk(each.target))
        bound = frozenset(node.id for node in targets if _is_bound(node))
        return Names(bound, captured=_captured(scope, bound))
    own = {each.id for each in parameters(scope)} if isinstance(scope, FUNCTIONS) else set()
    outer: dict[type, set[str]] = {gast.Global: set(), gast.Nonlocal: set()}
    body = scope.body if isinstance(scope.body, list) else [scope.body]
    for node in own_nodes(body):
        if _is_bound(node):
            own.add(node.id)
        elif isinstance(node, gast.alias):
            own.add(node.asname or node.name.partition(".")[0])
        elif isinstance(node, gast.Global | gast.Nonlocal):
            outer[type(node)].update(node.names)
        elif isinstance(name := getattr(node, "rest", getattr(node, "name", None)), str):
            own.add(name)  # a function, a class or a capture in a pattern
    own -= outer[gast.Global] | outer[gast.Nonlocal]
    names = Names(frozenset(own), frozenset(outer[gast.Global]), _captured(scope, frozenset(own)))
    if not yields(body):
        return names
    open_ = [n for n in own_nodes(body) if isinstance(n, gast.Try | gast.With) and yields([n])]
    handlers = [h for n in open_ if isinstance(n, gast.Try) and yields(n.body) for h in n.handlers]
    return dataclasses.replace(
        names,
        yields=True,
        returns=any(isinstance(node, gast.Return) and node.value for node in own_nodes(body)),
        cleans_up=any(isinstance(node, gast.With) or node.finalbody for node in open_),
        catches_exit=any(map(_catches_exit, handlers)),
    )


def temporaries(scope: gast.AST, loop: gast.While) -> set[str]:
    """The locals whose values no later trip, and nothing after the loop, can read.

    All the uses of such a name are in one block of the loop, and the first one assigns it.
    """
    uses = collections.Counter(_mentions([scope]))
    uses_all = uses.keys() & {"dir", "eval", "exec", "locals", "vars"}
    if not isinstance(scope, FUNCTIONS) or (names := names_of(scope)).yields or uses_all:
        return set()
    found = set()
    branches = [node for node in own_nodes(loop.body) if isinstance(node, gast.If)]
    for block in [loop.body, *(node.body for node in branches)]:
        later: collections.Counter[str] = collections.Counter()
        for statement in reversed(block):
            target = statement.targets[0] if isinstance(statement, gast.Assign) else None
            if isinstance(target, gast.Name) and later[target.id] + 1 == uses[target.id]:
                found.add(target.id)
            later.update(_mentions([statement]))
    return found & (names.own - names.captured)


def _mentions(block: list[gast.AST]) -> Iterator[str]:
    return (node.id for each in block for node in gast.walk(each) if isinstance(node, gast.Name))


def yields(body: list[gast.AST]) -> bool:
    return any(isinstance(node, gast.Yield | gast.YieldFrom) for node in own_nodes(body))


def _catches_exit(handler: gast.ExceptHandler) -> bool:
    named = gast.unparse(handler.type) if handler.type else "BaseException"
    only_raises = isinstance(handler.body[0], gast.Raise) and handler.body[0].exc is None
    return ("BaseException" in named or "GeneratorExit" in named) and not only_raises


def _captured(scope: gast.AST, own: frozenset[str]) -> frozenset[str]:
    closures = (*FUNCTIONS, gast.ClassDef, gast.GeneratorExp)
    inner = (node for node in gast.walk(scope) if isinstance(node, closures) and node is not scope)
    used = {node.id for each in inner for node in gast.walk(each) if isinstance(node, gast.Name)}
    return own if "super" in used else own & used  # `super()` reads the first argument


def _is_bound(node: gast.AST) -> bool:
    return isinstance(node, gast.Name) and not isinstance(node.ctx, gast.Load)


def own_nodes(body: list[gast.AST]) -> Iterator[gast.AST]:
    """The nodes that bind names in, or yield from, the scope of this body."""
    waiting = list(body)
    while waiting:
        node = waiting.pop()
        yield node
        if isinstance(node, gast.comprehension):
            waiting += [node.iter, *node.ifs]
        elif isinstance(node, FUNCTIONS):
            waiting += filter(None, [*node.args.defaults, *node.args.kw_defaults])
        elif not isinstance(node, gast.ClassDef):
            waiting.extend(gast.iter_child_nodes(node))
