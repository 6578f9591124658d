"""Replays stored test cases. Needs no framework and no compiler."""

from __future__ import annotations

import dataclasses
import math
import time
from collections.abc import Iterator, Mapping
from pathlib import Path

import ch2o_runtime
from ch2o.backend import saving
from ch2o.testing import layout
from ch2o.testing.comparison import Comparison, compare, flatten
from ch2o.testing.runtimes import Run, Stopped, Worker
from ch2o.testing.stepping import GraphValue
from ch2o_runtime import portable, signature

_PATIENCE = 60  # seconds for a run on another runtime, where a loop may miss its end


@dataclasses.dataclass
class Replay:
    case: str
    data_sets: int = 0
    must_fail: int = 0
    largest_error: float = 0.0
    random_outputs: list[str] = dataclasses.field(default_factory=list)
    problems: list[str] = dataclasses.field(default_factory=list)


def find_cases(folder: Path) -> list[Path]:
    """The folder if it is a case, or else the cases at any depth below it."""
    if (folder / layout.MODEL).exists() or layout.data_set_folders(folder):
        return [folder]
    children = [path for path in sorted(folder.iterdir()) if not path.name.startswith(".")]
    return [case for path in children if path.is_dir() for case in find_cases(path)]


def replay(
    folder: Path,
    tolerance: float | None = None,
    timeout: float = math.inf,
    worker: Worker | None = None,
) -> Replay:
    """On onnxruntime, or on the runtime of `worker`."""
    result, path = Replay(str(folder)), folder / layout.MODEL
    try:
        settings = layout.Settings.read(folder)
        run = _elsewhere(worker, path, timeout) if worker else _on_onnxruntime(path, timeout)
        model = saving.read(path)
    except (ch2o_runtime.Error, OSError, ValueError) as error:
        result.problems.append(str(error))
        return result
    if settings.weights_digest not in (None, saving.weights_digest(model)):
        result.problems.append(
            f"{layout.MODEL} has other weights than when the case was generated; to check another "
            f"model against its data, take weights_digest out of {layout.SETTINGS}"
        )
    if tolerance is not None:
        settings.tolerance = tolerance
    result.random_outputs = settings.random_outputs

    for data_set in layout.data_set_folders(folder):
        result.data_sets += 1
        try:
            feed = layout.read_values(data_set, "input", model.graph)
            wanted = layout.read_values(data_set, "output", model.graph)
            given = run(feed)
        except (ch2o_runtime.Error, ValueError) as error:
            result.problems.append(f"{data_set.name}: {error}")
            continue
        for i, ((name, want), got) in enumerate(zip(wanted.items(), given)):
            for each in compare_output(name, want, got, settings):
                result.largest_error = max(result.largest_error, each.error or 0)
                if each.problem:
                    file = f"{data_set.name}/output_{i}.pb"
                    result.problems.append(f"{file} ({each.where}): {each.problem}")
    for data_set in layout.data_set_folders(folder, layout.MUST_FAIL):
        result.must_fail += 1
        try:
            run(layout.read_values(data_set, "input", model.graph))
            result.problems.append(f"{data_set.name}: Python raises, but the graph answers")
        except (Stopped, ValueError) as error:
            result.problems.append(f"{data_set.name}: {error}")
        except ch2o_runtime.Error:
            pass
    if not result.data_sets:
        result.problems.append("there is no test_data_set_N folder, so nothing was checked")
    return result


def _on_onnxruntime(path: Path, timeout: float) -> Run:
    model = ch2o_runtime.load(path, timeout=timeout)

    def run(feed: Mapping[str, GraphValue]) -> list[GraphValue]:
        started = time.monotonic()
        try:
            return model.run_graph(feed)
        except ch2o_runtime.Error as error:
            raise Stopped(error) if time.monotonic() - started >= timeout else error from None

    return run


def _elsewhere(worker: Worker, path: Path, timeout: float) -> Run:
    model = saving.read(path, with_weights=False)
    texts = [entry.value for entry in model.metadata_props if entry.key == signature.KEY]
    described = signature.parse(texts[0]) if texts else None
    names = [output.name for output in model.graph.output]
    bare = worker.load(path, _PATIENCE if math.isinf(timeout) else timeout)

    def run(feed: Mapping[str, GraphValue]) -> list[GraphValue]:
        outputs = bare(feed)
        if len(outputs) != len(names):
            raise ValueError(f"{worker.runtime} gave {len(outputs)} outputs, not {len(names)}")
        if described is not None:
            portable.check_status(described, dict(zip(names, outputs)))
        return outputs

    return run


def compare_output(
    name: str, want: GraphValue, got: GraphValue, settings: layout.Settings
) -> Iterator[Comparison]:
    if name not in settings.random_outputs:
        yield from compare(want, got, settings.tolerance, settings.floor, name)
        return
    for (where, wanted), (_, given) in zip(flatten(want, name), flatten(got, name)):
        if (wanted.dtype, wanted.ndim) != (given.dtype, given.ndim):
            yield from compare(wanted, given, where=where)
