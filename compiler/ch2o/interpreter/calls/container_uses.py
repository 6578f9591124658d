"""Notes the arguments of the model for which being a list or a tuple may matter.

Most code only measures, indexes or iterates over them. Any other use is noted, and then
`compile/containers.py` finds out whether it does matter. A branch or a loop makes a new container
in an argument's place, so from then on the uses of any that looks like it count too.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from ch2o.interpreter.calls.blame import target_of
from ch2o.interpreter.state.heap import CONTENTS, Heap
from ch2o.interpreter.state.values import Choice, Series, type_of
from ch2o.pyvalue import PyValue

_ONLY_ITERATE = frozenset(
    "__iter__ __len__ all any enumerate iter len list max min reversed sorted sum tuple zip".split()
)
_ONLY_JOIN = frozenset("concat concatenate hstack pad_sequence stack vstack".split())


class Watch:
    def __init__(self, heap: Heap) -> None:
        self.watched: set[int] = set()  # by id
        self.noted: set[int] = set()
        self.has_returned = False  # what is remade after that is a result, or state
        self._heap = heap
        self._remade: dict[int, PyValue] = {}

    def note(self, value: PyValue) -> None:
        """Something may depend on the value's class."""
        if id(value) in self.watched:
            self.noted.add(id(value))
        elif self._remade and isinstance(value, Choice):
            for _, option in value.options:
                self.note(option)
        elif self._remade:
            self.noted.update(
                key for key, each in self._remade.items() if self._is_like(value, each)
            )

    def note_remade(self, value: PyValue) -> None:
        """The value may be taken apart, and made again as another object."""
        if self.has_returned:
            self.note(value)
        elif id(value) in self.watched:
            self._remade[id(value)] = value

    def _is_like(self, value: PyValue, argument: PyValue) -> bool:
        if type_of(value) is not type_of(argument):
            return False
        items, first = (
            self._heap.entries.get((id(each), CONTENTS), ()) if isinstance(each, list) else each
            for each in (value, argument)
        )
        if not isinstance(items, tuple) or isinstance(first, Series | Choice):
            return True
        return len(items) == len(first) and all(
            isinstance(a, Choice) or type_of(a) is type_of(b) for a, b in zip(items, first)
        )

    def note_call(
        self, function: PyValue, args: Sequence[PyValue], keywords: Mapping[str, PyValue]
    ) -> None:
        # What is compiled from its source is watched statement by statement.
        target = target_of(function, list(args)) if self.watched - self.noted else None
        if target is None:
            return
        if target.name == "deepcopy":  # it remakes containers at any depth
            self.noted |= self.watched
        is_builtin = getattr(target.native, "__module__", "builtins") == "builtins"
        if is_builtin and target.name in _ONLY_ITERATE:
            return
        takes_one = target.name == "__getitem__" and not isinstance(target.args[-1], slice)
        for value in [*target.args[takes_one or target.name in _ONLY_JOIN :], *keywords.values()]:
            self._note_all(value)

    def _note_all(self, value: PyValue) -> None:
        self.note(value)
        for item in value if isinstance(value, tuple) else ():
            self._note_all(item)
