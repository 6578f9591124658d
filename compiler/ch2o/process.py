"""Warning filters, the recursion limit and alarms, for one thread and not the whole process."""

from __future__ import annotations

import contextlib
import ctypes
import sys
import threading
import warnings
from collections.abc import Callable, Iterator
from typing import TypeVar

_Result = TypeVar("_Result")


class _ThisThread:
    """Takes the place of a warning filter's pattern, and matches whatever one thread warns of."""

    def __init__(self) -> None:
        self._thread = threading.get_ident()

    pattern = "(?!)"  # for code that copies the filters, as scikit-learn does: it matches nothing

    def match(self, text: str) -> bool:
        return threading.get_ident() == self._thread


@contextlib.contextmanager
def quiet() -> Iterator[None]:
    """Ignore this thread's warnings.

    `warnings.catch_warnings` would ignore every thread's, and for good if two of them overlap.
    """
    filters: list[object] = vars(warnings)["filters"]
    filters.insert(0, entry := ("ignore", _ThisThread(), Warning, None, 0))
    try:
        yield
    finally:
        with contextlib.suppress(ValueError):  # `warnings.resetwarnings` has removed it
            filters.remove(entry)


class _Expired(BaseException):
    """It is no `Exception`, so that the code that it stops does not catch it."""


def within(seconds: float | None, work: Callable[[], _Result]) -> _Result:
    """Do some work in Python, or stop it with TimeoutError. Unlike an alarm, any thread can."""
    if seconds is None:
        return work()
    thread, ended = ctypes.c_ulong(threading.get_ident()), threading.Event()

    def watch() -> None:
        while not ended.wait(seconds):
            ctypes.pythonapi.PyThreadState_SetAsyncExc(thread, ctypes.py_object(_Expired))

    watcher = threading.Thread(target=watch, daemon=True)
    try:
        try:
            watcher.start()
            return work()
        finally:
            ended.set()
            watcher.join()  # an exception that is on its way arrives by now
    except _Expired:
        ended.set()
        raise TimeoutError(f"no answer in {seconds:.1f} s") from None


class Headroom(contextlib.AbstractContextManager["Headroom"]):
    """Lets this thread go past the recursion limit until the context ends."""

    def __init__(self) -> None:
        self._frames = 0

    def reach(self, frames: int) -> None:
        """Allow at least this many frames more than the limit does."""
        if frames > self._frames:
            _allow(frames - self._frames)
            self._frames = frames

    def __exit__(self, *failure: object) -> None:
        _allow(-self._frames)


if sys.version_info < (3, 12):
    # Here the limit also guards each thread's C stack, and lowering it aborts a thread that is past
    # it. So it stays as it is, and this thread's count of its own depth is moved instead.

    def _allow(frames: int) -> None:
        for _ in range(frames):
            ctypes.pythonapi.Py_LeaveRecursiveCall()
        for _ in range(-frames):
            ctypes.pythonapi.Py_EnterRecursiveCall(b"")

else:
    # That count is out of reach, but moving the limit harms no thread. Each gives back its share.
    _lock = threading.Lock()

    def _allow(frames: int) -> None:
        with _lock:
            sys.setrecursionlimit(sys.getrecursionlimit() + frames)
