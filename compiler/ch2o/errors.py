"""Errors that point at the user's source."""

from __future__ import annotations

import dataclasses
import os
import unicodedata
from collections.abc import Iterator, Sequence

_SHOWN_FRAMES = 16


class CompileError(Exception):
    """The model cannot be compiled so that the graph gives Python's answer."""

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
        return f"{os.path.basename(self.file)}:{self.line}"

    def stack(self) -> Iterator[Location]:
        frame: Location | None = self
        while frame is not None:
            yield frame
            frame = frame.caller

    @property
    def user(self) -> Location:
        """The innermost frame of the user's own code."""
        return next((frame for frame in self.stack() if not frame.internal), self)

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
        trail = [f"raised in {frame}, in {frame.function}" for frame in frames[:position]]
        # The outermost frame is only the model's definition, which makes no call.
        trail += [
            f"called from {frame}, in {frame.function}" for frame in frames[position + 1 : -1]
        ]
        if (hidden := len(trail) - _SHOWN_FRAMES) > 1:
            half = _SHOWN_FRAMES // 2
            trail[half:-half] = [f"... {hidden} more frames ..."]
        notes = [f"  {line}" for line in (self.way_out, *trail) if line]
        return "\n".join([f"{user}: {self.cause}", *user.excerpt(), *notes])


def report(refusals: Sequence[Unsupported]) -> CompileError:
    """One error for all the distinct refusals of a pass."""
    distinct = {(each.cause, each.location and str(each.location.user)): each for each in refusals}
    return CompileError("\n\n".join(each.describe() for each in distinct.values()))


class ShapeMismatch(ValueError):
    """Sizes known at compile time do not fit: a mistake in the model, not a limit of ours."""
