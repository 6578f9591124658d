"""Exceptions that steer evaluation."""

from __future__ import annotations

import dis
import types
from collections.abc import Callable, Sequence
from typing import Literal

from ch2o.errors import Location, ShapeMismatch, Unsupported
from ch2o.graph.builder import current
from ch2o.tensor import Tensor

_RAISE = dis.opmap["RAISE_VARARGS"]


class Signal(Exception):
    pass


class Raised(Signal):
    """The model raises `error` whenever it gets here.

    Its `source` is "model" for a `raise` or an `assert`, and "python" for what Python or a library
    would raise.
    """

    def __init__(
        self, error: BaseException, location: Location | None, source: Literal["model", "python"]
    ) -> None:
        self.error, self.location, self.source = error, location, source
        self.caught_as = error  # the library's own exception, where a rule words it otherwise
        # Generators whose consumer raised it: they do not catch it.
        self.bypasses: list[object] = []

    @property
    def message(self) -> str:
        """The error's text. A `__str__` of the user's is not run: the heap has its attributes."""
        methods = (vars(cls).get("__str__") for cls in type(self.error).__mro__)
        usable = (each for each in methods if isinstance(each, types.WrapperDescriptorType))
        return str(self.error) if self.source == "python" else str(next(usable)(self.error))

    @property
    def has_our_wording(self) -> bool:
        """Whether a rule made the error, so that its arguments are not Python's."""
        trace = self.caught_as.__traceback__
        return trace is None or _is_meant(trace)

    @property
    def is_slip(self) -> bool:
        """Whether it is better reported than left to fail the runs that reach it."""
        if self.source == "model" or "NoneType" in self.message:
            return False
        slips = AttributeError | ShapeMismatch
        return isinstance(self.error, slips) or type(self.error) is NameError

    def as_refusal(self, on_every_call: bool) -> Unsupported:
        name = next(c for c in type(self.error).__mro__ if c.__module__ != "ch2o.errors").__name__
        said = f"{name}: {self.message}" if self.message else name
        if on_every_call:
            cause = f"the model raises {said}"
            way_out = "This is a mistake in the model or its example: Python would raise it too."
        else:
            cause = f"any call that gets here raises {said}"
            way_out = "If that is no mistake, write `raise` in its place."
        refusal = Unsupported(cause, way_out, self.location)
        refusal.__cause__ = self.error
        return refusal


class Fault(Signal):
    """The compiler's own code has raised `error` by accident. Nothing in the model catches it."""

    def __init__(self, error: Exception, location: Location | None) -> None:
        self.error, self.location = error, location


def signal_of(error: Exception, location: Location | None) -> Raised | Fault:
    """What an exception out of a rule or the interpreter means.

    They say what Python would raise with a `raise` statement. Anything else is an accident.
    """
    if error.__traceback__ and _is_meant(error.__traceback__) and type(error) is not AssertionError:
        return Raised(error, location, "python")
    return Fault(error, location)


def _is_meant(trace: types.TracebackType) -> bool:
    while trace.tb_next is not None:
        trace = trace.tb_next
    is_ours = str(trace.tb_frame.f_globals.get("__name__")).startswith("ch2o.")
    return is_ours and trace.tb_frame.f_code.co_code[trace.tb_lasti] == _RAISE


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


class Instead(Signal):
    """A rule hands its call to a Python function, which is compiled on the same arguments."""

    def __init__(self, replacement: Callable[..., object]) -> None:
        self.replacement = replacement


class Abandoned(Signal):
    """The operation in progress needs the result of one that was refused."""


class Restart(Signal):
    """The plan has changed, and evaluation must start again."""

    def __init__(self, reason: str = "", location: Location | None = None) -> None:
        self.reason, self.location = reason, location or current().location


class LimitExceeded(Unsupported):
    """A refusal after which it is useless to look for more."""


def holds(flag: bool | Tensor, or_else: Exception | None = None) -> bool:
    """Decide a condition. If it depends on the run, the operation in progress is done both ways."""
    if not isinstance(flag, Tensor):
        return flag
    if (truth := current().truth(flag.value)) is None:
        raise Undecided(flag) if or_else is None else Degenerate(flag, or_else)
    return truth
