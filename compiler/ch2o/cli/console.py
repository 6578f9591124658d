"""What the commands print. Reports go to standard output, and all else to standard error."""

from __future__ import annotations

import contextlib
import dataclasses
import logging
import os
import sys
import threading
import time
from collections.abc import Iterator, Mapping

_HEARTBEAT_SECONDS = 10


class Failure(Exception):
    """A command cannot go on, for a reason that the message gives in full."""


class UsageError(Failure):
    """The command line is wrong."""


@dataclasses.dataclass
class Outcome:
    """A command's report, for people and for `--json`."""

    text: str
    data: Mapping[str, object]
    ok: bool = True


def check_output(path: str, *sources: str | os.PathLike[str] | None) -> None:
    """Refuse, before any work, to write over a folder or over a file that the command reads."""
    if os.path.isdir(path):
        raise UsageError(f"-o {path} is a folder: name the file to write")
    for source in filter(None, sources if os.path.exists(path) else ()):
        if os.path.exists(source) and os.path.samefile(path, source):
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


@contextlib.contextmanager
def debug_log() -> Iterator[None]:
    """Show what the compiler logs."""
    log, handler = logging.getLogger("ch2o"), logging.StreamHandler(sys.stderr)
    with contextlib.ExitStack() as scope:
        scope.callback(log.setLevel, log.level)
        scope.callback(log.removeHandler, handler)
        log.setLevel(logging.DEBUG)
        log.addHandler(handler)
        yield


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
