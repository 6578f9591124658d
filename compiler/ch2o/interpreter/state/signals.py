"""Exceptions that steer evaluation."""

from __future__ import annotations

import dis
from collections.abc import Sequence

from ch2o.errors import Location, ShapeMismatch, Unsupported
from ch2o.graph.builder import current
from ch2o.tensor import Tensor

_RAISE = dis.opmap["RAISE_VARARGS"]


class Signal(Exception):
    pass


class Raised(Signal):
    """The model raises `error` whenever it gets here.

    Its `source` is "model" for a `raise` or `assert`, "python" for what Python or a library would
    raise, and "rule" for an accident in a rule, which Python may or may not share.
    """

    def __init__(self, error: BaseException, location: Location | None, source: str) -> None:
        self.error, self.location, self.source = error, location, source
        # Generators whose consumer raised it: they do not catch it.
        self.bypasses: list[object] = []

    @staticmethod
    def by_definition(error: Exception, location: Location | None) -> Raised:
        trace = error.__traceback__
        while trace is not None and trace.tb_next is not None:
            trace = trace.tb_next
        deliberate = trace is not None and trace.tb_frame.f_code.co_code[trace.tb_lasti] == _RAISE
        accident = not deliberate or isinstance(error, AssertionError | NotImplementedError)
        return Raised(error, location, "rule" if accident else "python")

    @property
    def is_slip(self) -> bool:
        """Whether it is better reported than left to fail the runs that reach it."""
        if self.source == "model" or "NoneType" in str(self.error):
            return False
        slips = AttributeError | ShapeMismatch
        return (
            self.source == "rule" or isinstance(self.error, slips) or type(self.error) is NameError
        )

    def as_refusal(self) -> Unsupported:
        name = next(c for c in type(self.error).__mro__ if c.__module__ != "ch2o.errors").__name__
        said = f"{name}: {self.error}" if str(self.error) else name
        if self.source == "rule":
            refusal = Unsupported(
                f"this cannot be compiled with these arguments ({said})",
                "Check that it runs in Python. If so, write it with other arguments or functions.",
                self.location,
            )
        else:
            way_out = "This is a mistake in the model or its example: Python would raise it too."
            refusal = Unsupported(f"the model raises {said}", way_out, self.location)
        refusal.__cause__ = self.error
        return refusal


class Undecided(Signal):
    """The operation in progress must be done again for each value of a run-time flag.

    With `alike`, both are expected to emit the same nodes. The flag `excludes` some others.
    """

    def __init__(self, flag: Tensor, alike: bool = False, excludes: Sequence[Tensor] = ()) -> None:
        self.flag, self.alike, self.excludes = flag, alike, excludes


class Degenerate(Undecided):
    """Where the flag is false, the operation gives an odd type that the rest may not compile on.

    If so, evaluation starts again, and such a run fails with `error` instead.
    """

    def __init__(self, flag: Tensor, error: Exception) -> None:
        super().__init__(flag)
        self.error = error


class Abandoned(Signal):
    """The operation in progress needs the result of one that was refused."""


class Restart(Signal):
    """The plan has changed, and evaluation must start again."""


class LimitExceeded(Unsupported):
    """A refusal after which it is useless to look for more."""


def holds(flag: bool | Tensor, or_else: Exception | None = None) -> bool:
    """Decide a condition. If it depends on the run, the operation in progress is done both ways."""
    if not isinstance(flag, Tensor):
        return flag
    if (truth := current().truth(flag.value)) is None:
        raise Undecided(flag) if or_else is None else Degenerate(flag, or_else)
    return truth
