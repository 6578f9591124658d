"""Notes the arguments of the model for which being a list or a tuple may matter.

Most code only measures, indexes or iterates over them. Any other use is noted, and then
`compile/containers.py` finds out whether it does matter.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from ch2o.interpreter.calls.blame import target_of
from ch2o.pyvalue import PyValue

_ONLY_ITERATE = frozenset(
    "__iter__ __len__ all any enumerate iter len list max min reversed sorted sum tuple zip".split()
)
_ONLY_JOIN = frozenset("concat concatenate hstack pad_sequence stack vstack".split())


class Watch:
    def __init__(self) -> None:
        self.watched: set[int] = set()  # by id
        self.noted: set[int] = set()

    def note(self, value: PyValue) -> None:
        """Something may depend on the value's class, or make another container like it."""
        if id(value) in self.watched:
            self.noted.add(id(value))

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
