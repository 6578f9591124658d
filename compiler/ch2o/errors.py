"""Errors that point at the user's source."""

from __future__ import annotations

import contextlib
import dataclasses
import os
import traceback
import unicodedata
from collections.abc import Callable, Iterator, Sequence

_SHOWN_FRAMES = 16
_INSTALLED = {"site-packages", "dist-packages"}


class CompileError(Exception):
    """The model cannot be compiled so that the graph gives Python's answer."""

    __module__ = "ch2o"


class InternalError(Exception):
    """A fault of the compiler, which says nothing about the model."""

    __module__ = "ch2o"


@dataclasses.dataclass(frozen=True, slots=True, eq=False)
class Location:
    """A span of source, and the chain of calls that reached it."""

    file: str
    line: int
    function: str = ""
    text: str = ""
    columns: tuple[int, int | None] = (0, None)  # UTF-8 offsets, as the parser gives them
    link: str = ""
    internal: bool = False  # in ch2o or in a framework, so not what a user would edit
    caller: Location | None = None

    def __str__(self) -> str:
        # It goes into node names, which are UTF-8 whatever the locale and the file's name are.
        name = os.path.basename(self.file).encode("utf-8", "surrogateescape")
        return f"{name.decode('utf-8', 'backslashreplace')}:{self.line}"

    def stack(self) -> Iterator[Location]:
        frame: Location | None = self
        while frame is not None:
            yield frame
            frame = frame.caller

    @property
    def user(self) -> Location:
        """The innermost frame of the model's code, which may be in a package of models."""
        return next((frame for frame in self.stack() if not frame.internal), self)

    @property
    def is_users_own(self) -> bool:
        return not self.internal and _INSTALLED.isdisjoint(self.file.split(os.sep))

    def excerpt(self) -> list[str]:
        raw = self.text.rstrip().encode()
        if not raw:
            return []
        start, end = (
            _width(raw[:offset].decode(errors="ignore").expandtabs(4)) for offset in self.columns
        )
        margin = f"{self.line:5} | "
        carets = " " * start + "^" * max(end - start, 1)
        return [margin + raw.decode().expandtabs(4), "| ".rjust(len(margin)) + carets]


def _width(text: str) -> int:
    return sum(2 if unicodedata.east_asian_width(letter) in "WF" else 1 for letter in text)


class Unsupported(Exception):
    """A refusal on its way up; the interpreter adds the location and reports a CompileError."""

    def __init__(self, cause: str, way_out: str = "", location: Location | None = None) -> None:
        super().__init__(cause)
        self.cause, self.way_out, self.location = cause, way_out, location

    def describe(self) -> str:
        if self.location is None:
            return "\n  ".join(filter(None, [self.cause, self.way_out]))
        user = self.location.user
        frames = list(self.location.stack())
        position = frames.index(user)
        # The outermost frame is only the model's definition, which makes no call.
        callers = frames[position + 1 : -1]
        trail = [f"  raised in {frame}, in {frame.function}" for frame in frames[:position]]
        trail += [f"  called from {frame}, in {frame.function}" for frame in callers]
        own = None if user.is_users_own else next((f for f in callers if f.is_users_own), None)
        cut = len(trail) if own is None else frames.index(own)
        notes = [f"  {self.way_out}"] if self.way_out else []
        notes += [*_shortened(trail[:cut]), *(own.excerpt() if own else ())]
        notes += _shortened(trail[cut:])
        return "\n".join([f"{user}: {self.cause}", *user.excerpt(), *notes])


def _shortened(trail: list[str]) -> list[str]:
    hidden, half = len(trail) - _SHOWN_FRAMES, _SHOWN_FRAMES // 2
    if hidden <= 1:
        return trail
    return [*trail[:half], f"  ... {hidden} more frames ...", *trail[-half:]]


def internal_error(error: BaseException, location: Location | None) -> InternalError:
    """The report of an exception that the compiler did not mean to raise."""
    said = traceback.format_exception_only(error)[0].strip()
    where = Unsupported(
        f"ch2o itself failed while compiling this ({said})",
        "This is a fault in ch2o. Please report it, with the traceback.",
        location,
    )
    failure = InternalError(where.describe())
    failure.__cause__ = error
    return failure


@contextlib.contextmanager
def own_faults(locate: Callable[[], Location | None] = lambda: None) -> Iterator[None]:
    """Let only a `CompileError` or an `InternalError` out of some of the compiler's work."""
    try:
        yield
    except (CompileError, InternalError):
        raise
    except Unsupported as refusal:
        refusal.location = refusal.location or locate()
        raise report([refusal]) from None
    except Exception as error:
        raise internal_error(error, locate()) from error


def report(refusals: Sequence[Unsupported]) -> CompileError:
    """One error for all the distinct refusals of a pass."""
    distinct = {(each.cause, each.location and str(each.location.user)): each for each in refusals}
    return CompileError("\n\n".join(each.describe() for each in distinct.values()))


class IntOverflow(Unsupported):
    """A Python int is too large for a graph. Python raises nothing there, so nothing catches it."""


class ShapeMismatch(ValueError):
    """Sizes known at compile time do not fit: a mistake in the model, not a limit of ours."""
