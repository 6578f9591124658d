"""For test cases of code that ch2o is allowed not to compile."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Iterator

from ch2o.errors import CompileError
from ch2o.testing.report import VerificationError


@contextlib.contextmanager
def right_or_refused(file: str, *, may_reject: bool = False) -> Iterator[None]:
    """Let a refusal pass if it points at a line of `file`. A wrong answer still raises.

    With `may_reject`, the graph may also fail on calls that Python answers, but for the first.
    """
    try:
        yield
    except CompileError as error:
        if not re.search(rf"{re.escape(os.path.basename(file))}:\d", str(error)):
            raise
        print(f"refused: {error}")
    except VerificationError as error:
        first, *others = error.report.calls
        if not may_reject or not first.ok or any(each.status == "mismatch" for each in others):
            raise
        print(error.report)
