"""Decisions that one evaluation makes for the next."""

from __future__ import annotations

import collections
import copy
import dataclasses
import sys
from collections.abc import Callable, Collection, Hashable, Sequence

from ch2o.errors import Location
from ch2o.graph.builder import current
from ch2o.graph.dependence import Aspect, sources
from ch2o.graph.ir import Value
from ch2o.interpreter.state.signals import Restart
from ch2o.tensor import Int, Tensor
from ch2o.tensor.overflow import LARGE_INT


@dataclasses.dataclass(eq=False)
class LoopRecord:
    site: Hashable
    count: Int | None
    optional: bool  # it could be unrolled instead
    since: int
    variables: set[Value] = dataclasses.field(default_factory=set)


@dataclasses.dataclass
class Plan:
    pins: dict[tuple[str, int | str], str] = dataclasses.field(default_factory=dict)  # to sources
    unrolled: set[Hashable] = dataclasses.field(default_factory=set)
    shared_iterators: set[Hashable] = dataclasses.field(default_factory=set)
    has_large_ints: bool = False
    has_dense_lists: bool = False  # see `joins/sparse.py`
    has_remade_objects: bool = False  # a join has merged an older object with a new one
    keeps_objects: bool = False
    doubted: set[Hashable] = dataclasses.field(default_factory=set)  # classes of unsure aliases
    tracked: set[Hashable] = dataclasses.field(default_factory=set)  # see `identities.py`
    tracks_state: bool = False
    fails_if_degenerate: bool = False
    takes_gradients: bool | None = False  # inside the model; None if it may not
    tracks_kept_elements: bool = False  # of arrays, for the backward pass
    has_merged_calls: bool = False  # see `objects/keywords.py`
    splits_calls: bool = False
    has_unpinned_keys: bool = False  # see `libraries/python/pairs.py`
    pins_keys: bool = False
    rolled_texts: set[Hashable] = dataclasses.field(default_factory=set)  # see `objects/labels.py`
    looped: set[Hashable] = dataclasses.field(default_factory=set)  # see `objects/tail_calls.py`
    recursion_limit: int = dataclasses.field(default_factory=sys.getrecursionlimit)
    initialised: list[str] = dataclasses.field(default_factory=list)  # paths of lazy parameters
    initialisations: int = 0
    undo: list[Callable[[], object]] = dataclasses.field(default_factory=list)  # of making them

    def fork(self) -> Plan:
        """A copy for an evaluation whose findings are not kept. It has nothing to undo yet."""
        twin = copy.copy(self)
        vars(twin).update({name: copy.copy(held) for name, held in vars(self).items()}, undo=[])
        return twin

    def note_number(self, number: object) -> None:
        """A static number is about to become a run-time one."""
        if type(number) is int and abs(number) >= LARGE_INT and not self.has_large_ints:
            self.has_large_ints = True
            raise Restart("an int is near the limit of 64 bits, so every sum is to be checked")

    def make_lists_dense(self) -> None:
        if not self.has_dense_lists:
            self.has_dense_lists = True
            raise Restart("a list with items that may be absent is needed as a whole")

    def keep_objects(self) -> None:
        """Start again with older objects as options of their own: more branches, fewer aliases."""
        if self.has_remade_objects and not self.keeps_objects and not self.tracked:
            self.keeps_objects = True
            raise Restart("an object that only some paths replace is to keep its identity")

    def track_identities(self) -> None:
        """Start again with numbers for the objects whose aliases have caused a refusal."""
        if self.doubted <= self.tracked:
            return
        if not self.tracked:  # what was given up to avoid those refusals is worth another try
            self.keeps_objects = self.fails_if_degenerate = self.splits_calls = False
            self.pins, self.unrolled = {}, set()
        self.tracked |= self.doubted
        raise Restart("whether two objects are one is to be tested at run time")

    def track_state(self) -> None:
        """Start again with numbers that pass from call to call, which makes the state larger."""
        if self.tracked and not self.tracks_state:
            self.tracks_state = True
            raise Restart("objects are to keep their identities in the state")

    def exclude_degenerate(self, met: Collection[Value]) -> None:
        """Start again without the degenerate cases, if those met may be what does not compile."""
        if met and not self.fails_if_degenerate:
            self.fails_if_degenerate = True
            raise Restart("a degenerate case may not compile, so it is to fail the run")

    def split_calls(self) -> None:
        """Start again with a call for each set of keywords, in which more may be static."""
        if self.has_merged_calls and not self.splits_calls:
            self.splits_calls = True
            raise Restart("a call whose keywords vary is to be made for each set of them")

    def pin_keys(self) -> None:
        """Start again with dicts' keys static wherever that is possible."""
        if self.has_unpinned_keys and not self.pins_keys:
            self.pins_keys = True
            raise Restart("a dict with run-time keys may not compile, so they are to be pinned")

    def loop_recursion(self, calling: Sequence[Hashable]) -> None:
        """Start again with a loop for the tail calls among the functions that are open twice."""
        repeated = {each for each, count in collections.Counter(calling).items() if count > 1}
        if not repeated <= self.looped:
            self.looped |= repeated
            raise Restart("a recursion does not end, so its tail calls are to be a loop")

    def unroll(self, loops: Sequence[LoopRecord]) -> None:
        """Start again with those of the loops unrolled that can be."""
        if sites := {loop.site for loop in loops if loop.optional} - self.unrolled:
            self.unrolled |= sites
            raise Restart(f"{len(sites)} enclosing loop(s) are to be unrolled")

    def make_static(
        self, needed: list[Aspect], loops: Sequence[LoopRecord], location: Location | None
    ) -> None:
        """Start again with what a value depends on unrolled or pinned, if any of it can be."""
        values = {value for value, _ in needed}
        involved = [loop for loop in loops if not values.isdisjoint(loop.variables)]
        self.unroll(involved)
        counts = [
            (loop.count.value, "value") for loop in involved if isinstance(loop.count, Tensor)
        ]
        pinnable = current().pinnable
        pins = [(v.name or "", how) for v, how in needed + sources(*counts) if (v, how) in pinnable]
        if pins:
            self.pins.update(dict.fromkeys(pins, str(location.user) if location else "requested"))
            raise Restart(f"a value must be static, so {pins} is to be pinned", location)
