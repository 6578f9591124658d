"""What the commands print. Reports go to standard output, and all else to standard error."""

from __future__ import annotations

import contextlib
import dataclasses
import os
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


def check_output(path: str, *sources: str | None) -> None:
    """Refuse, before any work, to write over a folder or over a file that the command reads."""
    if os.path.isdir(path):
        raise UsageError(f"-o {path} is a folder: name the file to write")
    for source in filter(os.path.exists, filter(None, sources)):
        if os.path.exists(path) and os.path.samefile(path, source):
            raise UsageError(f"-o {path} would overwrite {source}, which this command reads")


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
