"""Meta-estimators hand their parts to joblib. With one job, that calls them in turn."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from ch2o.errors import Unsupported
from ch2o.interpreter.registry import replacement, rule
from ch2o.pyvalue import PyValue

import joblib
from sklearn.utils import parallel

Task = Callable[[], PyValue]


@rule(joblib.effective_n_jobs)
def count_jobs(n_jobs: int | None = -1) -> int:
    if joblib.effective_n_jobs(n_jobs) != 1:
        raise Unsupported(f"n_jobs={n_jobs} would start other workers: set it to 1")
    return 1


@replacement(parallel.delayed)
def delayed(function: Callable[..., PyValue]) -> Callable[..., Task]:
    return lambda *args, **keywords: lambda: function(*args, **keywords)


@replacement(parallel.Parallel)
def in_turn(
    n_jobs: int | None = None, *, verbose: int = 0, require: object = None, prefer: object = None
) -> Callable[[Iterable[Task]], list[PyValue]]:
    joblib.effective_n_jobs(n_jobs)
    return lambda tasks: [task() for task in tasks]
