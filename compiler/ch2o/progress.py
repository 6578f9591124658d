"""Tells what a long compilation is doing: to the logger if it listens, or else on a terminal."""

from __future__ import annotations

import contextlib
import contextvars
import logging
import shutil
import sys
import time
from collections.abc import Iterator

QUIET_SECONDS = 2.0  # most compilations end before anything is shown
_LOG_SECONDS, _TERMINAL_SECONDS = 5.0, 0.2  # between reports

_log = logging.getLogger("ch2o")


class _Reporter:
    def __init__(self) -> None:
        self.start = time.monotonic()
        self.due = self.start + QUIET_SECONDS
        self.width = 0  # of the line on the terminal

    def report(self, activity: str) -> None:
        if (now := time.monotonic()) < self.due:
            return
        text = f"compiling for {now - self.start:.0f} s: {activity}"
        logs = _log.isEnabledFor(logging.INFO)
        self.due = now + (_LOG_SECONDS if logs else _TERMINAL_SECONDS)
        if logs:
            _log.info("%s", text)
        elif sys.stderr is not None and sys.stderr.isatty():
            self.show(f"ch2o: {text}"[: shutil.get_terminal_size().columns - 1])

    def show(self, line: str) -> None:
        """In the place of the last line."""
        print(f"\r{line:{self.width}}\r", end="", file=sys.stderr, flush=True)
        self.width = len(line)


_reporter: contextvars.ContextVar[_Reporter | None] = contextvars.ContextVar(
    "progress", default=None
)


@contextlib.contextmanager
def shown() -> Iterator[None]:
    """Spans one compilation, and leaves the terminal's line empty."""
    token = _reporter.set(reporter := _Reporter())
    try:
        yield
    finally:
        _reporter.reset(token)
        if reporter.width:
            reporter.show("")


def note(activity: str) -> None:
    if (reporter := _reporter.get()) is not None:
        reporter.report(activity)
