"""What the commands print. Reports go to standard output, and all else to standard error."""

from __future__ import annotations

import contextlib
import dataclasses
import sys
import threading
import time
from collections.abc import Iterator
from typing import Any

_HEARTBEAT_SECONDS = 10


class Failure(Exception):
    """A command cannot go on, for a reason that the message gives in full."""


class UsageError(Failure):
    """The command line is wrong."""


@dataclasses.dataclass
class Outcome:
    """A command's report, for people and for `--json`."""

    text: str
    data: dict[str, Any]
    ok: bool = True


def say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


@contextlib.contextmanager
def step(doing: str) -> Iterator[None]:
    """Announce some work, and show signs of life while it lasts."""
    started, finished = time.monotonic(), threading.Event()

    def beat() -> None:
        while not finished.wait(_HEARTBEAT_SECONDS):
            say(f"  still {doing} ({time.monotonic() - started:.0f} s)")

    say(f"{doing} ...")
    threading.Thread(target=beat, daemon=True).start()
    try:
        yield
    finally:
        finished.set()


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
