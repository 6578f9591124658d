"""Compares a graph with native execution.

Each check is a run of calls from the initial state, made on both sides. After each call the results
are compared, and so is what the two remember. If the graph draws random numbers, the whole run is
sampled many times. A mismatch is then traced to the line where it begins.
"""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import math
import os
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TypeVar

import ch2o_runtime
from ch2o.backend import saving
from ch2o.compile import compile_model
from ch2o.framework import FRAMEWORKS, named_parameters
from ch2o.process import within
from ch2o.pyvalue import PyValue
from ch2o.testing import quantized, randomness, state
from ch2o.testing.comparison import (
    DEFAULT_TOLERANCE,
    Comparison,
    Tolerance,
    array_of,
    compare,
    flatten,
    magnitude,
    plain,
)
from ch2o.testing.divergence import first_divergence
from ch2o.testing.native import Arguments, Failed, Native, call, seeded
from ch2o.testing.report import CallReport, Deviation, Report, describe_inputs
from ch2o.testing.signs import GraphSigns
from ch2o.testing.stepping import Stepper, has_control_flow
from ch2o.testing.variants import edges, extremes, nudged, revalued, smaller, variants
from ch2o.training import compile_gradients

import numpy as np
import onnx

DEFAULT_GENERATED = 4
_PATIENCE = 20.0  # seconds for a call of the graph, beyond a thousand times what Python takes
_PROBING_SECONDS = 3.0
_CANCELLED = 1e-6  # of the largest value: what is left of a gradient or a mean that should be zero

_Result = TypeVar("_Result")
Labelled = tuple[str, Arguments]


def verify(
    model: PyValue,
    inputs: Arguments,
    graph: onnx.ModelProto | str | os.PathLike[str] | None = None,
    *,
    more_inputs: Sequence[Arguments] = (),
    generated: int = DEFAULT_GENERATED,
    tolerance: float = DEFAULT_TOLERANCE,
    train: bool = False,
    backprop: bool = False,
    seed: int = 0,
    quantize: str | None = None,
    overrides: Mapping[PyValue, PyValue] | None = None,
) -> Report:
    """Compare `graph`, by default compiled here, with `model` run natively.

    They are compared on `inputs`, on `more_inputs`, and on up to `generated` inputs with other
    sizes and values. The model is left as it was. The report is true if all of them match.

    For a quantised graph, the one before quantising is compiled and judged, and the report also
    gives the error that quantising adds. `quantize` and `overrides` are for what is compiled here.
    """
    if not isinstance(inputs, list | tuple | Mapping):
        raise TypeError(f"inputs must be a list, tuple or dict, not {type(inputs).__name__}")
    options: dict[str, PyValue] = {"train": train, "overrides": overrides}
    is_given, calls = graph is not None, labelled([inputs, *more_inputs])
    if graph is None:
        graph = compile_graph(model, inputs, backprop=backprop, quantize=quantize, **options)
    elif not isinstance(graph, onnx.ModelProto):
        graph = saving.read(graph)
    kind = quantized.quantization_of(graph)
    if quantize not in (None, kind):
        raise ValueError(f"the graph was not compiled with quantize={quantize!r}")
    exact = quantized.compile_again(graph, model, inputs, **options) if kind else graph
    with Verifier(model, exact, tolerance, train=train, backprop=backprop, seed=seed) as verifier:
        for label, each in calls:
            verifier.check_call(label, each)
        verifier.check_generated(inputs, generated)
        if kind:
            options["quantize"] = kind
            fresh = quantized.compile_again(graph, model, inputs, **options) if is_given else graph
            verifier.check_quantized(graph, [[each] for each in calls], fresh)
        return verifier.report()


def compile_graph(
    model: PyValue, inputs: Arguments, *, backprop: bool, **options: PyValue
) -> onnx.ModelProto:
    return (compile_gradients if backprop else compile_model)(model, inputs, **options)


def labelled(calls: Sequence[Arguments]) -> list[Labelled]:
    return [(f"input set {i}" if i else "example", inputs) for i, inputs in enumerate(calls)]


class _Endless(Failed):
    """The outcome of a call that had to be stopped."""


@dataclasses.dataclass
class _Observed:
    """What one side gave for a call, and what it remembered afterwards."""

    result: PyValue
    state: dict[str, PyValue]

    @property
    def failed(self) -> bool:
        return isinstance(self.result, Failed)


class Verifier(contextlib.ExitStack):
    """Checks calls against one graph, and gathers the report."""

    def __init__(
        self,
        model: PyValue,
        graph: onnx.ModelProto,
        tolerance: float,
        *,
        train: bool = False,
        backprop: bool = False,
        seed: int = 0,
    ) -> None:
        super().__init__()
        self.graph, self.tolerance = graph, tolerance
        self.native = Native(model, train=train, backprop=backprop)
        self.compiled = self.load(graph)
        self._state_names = {each["name"] for each in self.compiled.signature["state"]}
        self._random = bool(randomness.random_outputs(graph))
        self._signs = GraphSigns(graph)
        self._rng = np.random.default_rng(seed)
        self._calls: list[CallReport] = []
        self._deviations: list[Deviation] = []
        self._is_read: dict[str, bool] = {}
        self._slowest = 0.0
        self._endless = False  # whether a call of the graph has had to be stopped
        self.enter_context(seeded(seed))
        # An exception's traceback may keep this object alive, and its sessions have threads.
        self.callback(vars(self).pop, "compiled")
        self.callback(vars(self).pop, "_stepper", None)

    def load(self, graph: onnx.ModelProto) -> ch2o_runtime.Model:
        if not saving.needs_external_data(graph):
            return ch2o_runtime.load(graph, timeout=math.inf)
        folder = self.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True))
        saving.save(graph, path := os.path.join(folder, "model.onnx"))
        return ch2o_runtime.load(path, timeout=math.inf)

    @functools.cached_property
    def _stepper(self) -> Stepper:
        return Stepper(self.graph)

    @property
    def _stateful(self) -> bool:
        return bool(self._state_names) or self.native.changes_model

    def report(self) -> Report:
        return Report(self._calls, self._unreached(), self._random, self._deviations)

    def _unreached(self) -> list[str]:
        return self._stepper.unreached() if has_control_flow(self.graph) else []

    def floor(self, want: PyValue) -> float:
        """The absolute error that is allowed in a result besides the tolerance."""
        if not self.native.backprop or isinstance(want, Failed):
            return 0.0
        sizes = [np.abs(each[np.isfinite(each)]).max(initial=0) for each in want[1].values()]
        return _CANCELLED * float(max(sizes, default=0))

    def check(self, calls: Sequence[Labelled]) -> list[PyValue]:
        """Check calls that follow one another from the initial state. Gives Python's outcomes."""
        wanted = self._run_python(calls)
        self._compare(calls, wanted, generated=False)
        return [each.result for each in wanted]

    def check_call(self, label: str, inputs: Arguments) -> PyValue:
        """Check a call, and then the same again if the first leaves anything behind."""
        wanted = self._run_python(calls := self._repeated(label, inputs))
        if len(calls) == 1 and self._stateful:  # as has only now come to light
            wanted = self._run_python(calls := self._repeated(label, inputs))
        self._compare(calls, wanted, generated=False)
        return wanted[0].result

    def _repeated(self, label: str, inputs: Arguments) -> list[Labelled]:
        return [(label, inputs), *[(f"{label}, called again", inputs)] * self._stateful]

    def check_generated(self, example: Arguments, count: int) -> None:
        """Check up to `count` variants of the example, passing over those that Python rejects."""
        if not count or self._endless:
            return
        signature = self.compiled.signature
        tried: list[tuple[CallReport, bool]] = []
        for variant in variants(signature, example, self._rng):
            label = f"generated {len(tried) + 1}"
            outcome = self._try(self._repeated(label, variant.arguments))
            if isinstance(outcome, CallReport):
                tried.append((outcome, variant.resized))
            if sum(not _graph_failed(report) for report, _ in tried) == count or self._endless:
                break
        if not tried:
            note = f"Python rejects every one, the last with {outcome}"
            self._calls.append(CallReport("generated", "various", "skipped", note=note))
        elif self._stateful and not self._endless:
            series = [example, *revalued(signature, example, self._rng)]
            self._try([(f"call {i} of a series", each) for i, each in enumerate(series, 1)])

        # One refusal at run time breaks no promise, but a graph must serve more than its example.
        resized = [report for report, is_resized in tried if is_resized]
        for reports in [report for report, _ in tried], resized if len(resized) > 1 else []:
            if all(map(_graph_failed, reports)):
                for report in reports:
                    report.status = "rejected"
        if tried and all(report.ok for report in self._calls):
            self._probe(example)

    def check_quantized(
        self, graph: onnx.ModelProto, runs: Sequence[Sequence[Labelled]], fresh: onnx.ModelProto
    ) -> None:
        """Compare with the graph that is being verified, on runs of calls from the initial state.

        `fresh` is what quantising that one gives, which a stored graph may no longer be.
        """
        labels = [label for calls in runs for label, _ in calls]
        given = self._outcomes(self.load(graph), runs)
        for each in zip(labels, self._outcomes(self.compiled.new_stream(), runs), given):
            self._deviations += quantized.deviations(*each)
        if not self._random and fresh != graph:
            for each in zip(labels, self._outcomes(self.load(fresh), runs), given):
                self._deviations += quantized.staleness(*each)

    def _outcomes(
        self, compiled: ch2o_runtime.Model, runs: Sequence[Sequence[Labelled]]
    ) -> list[PyValue]:
        compiled.timeout, outcomes = _PATIENCE + 1000 * self._slowest, []
        for calls in runs:
            compiled.reset_states()
            for _, inputs in calls:
                try:
                    outcomes.append(plain(call(compiled, inputs)))
                except ch2o_runtime.Error as error:
                    outcomes.append(Failed(error))
        return outcomes

    def _probe(self, example: Arguments) -> None:
        """Try unusual calls for a while, and report only one that mismatches.

        Extreme values make rounding errors matter, so they count only for a branch that is new.
        """
        made = self.compiled.signature, example, self._rng
        probes = [([each], False) for each in edges(*made)]
        probes += [([example, smaller(*made)], False)] * self._stateful
        probes += [([each], True) for each in extremes(*made)]
        deadline, reported = time.process_time() + _PROBING_SECONDS, len(self._calls)
        for series, is_extreme in probes:
            unreached = self._unreached()
            if time.process_time() > deadline or is_extreme and not unreached:
                return
            self._try([("unusual input", inputs) for inputs in series], seconds=0.1)
            telling = not is_extreme or self._unreached() != unreached
            if telling and not all(report.ok for report in self._calls[reported:]):
                return
            del self._calls[reported:]

    def _try(self, calls: Sequence[Labelled], seconds: float = 5) -> CallReport | Failed:
        """Check generated calls, unless Python rejects one. Gives the report on the first."""
        # Made-up values may keep a `while` going.
        wanted = self._run_python(calls, seconds + 50 * self._slowest)
        failures: list[Failed] = [each.result for each in wanted if each.failed]
        return failures[0] if failures else self._compare(calls, wanted, generated=True)[0]

    def _run_python(
        self, calls: Sequence[Labelled], seconds: float | None = None
    ) -> list[_Observed]:
        states: list[state.Remembered] = []

        def note_state() -> None:
            watched = self._state_names or len(calls) > 1
            states.append(state.remembered(self.native, self._state_names) if watched else {})

        started = time.monotonic()
        with self._signs.taken():
            results = self.native.run((inputs for _, inputs in calls), note_state, seconds)
        if not any(isinstance(each, Failed) for each in results):
            self._slowest = max(self._slowest, time.monotonic() - started)
        return list(map(_Observed, results, states))

    def _run_graph(self, calls: Sequence[Labelled], cover: bool = False) -> list[_Observed]:
        self.compiled.reset_states()
        return [_Observed(self._call(x, cover), self.compiled.get_states()) for _, x in calls]

    def _call(self, inputs: Arguments, cover: bool) -> PyValue:
        """The graph's `plain` result, or `Failed`. With `cover`, note the branches taken."""
        feed, limit = None, _PATIENCE + 1000 * self._slowest
        started = time.monotonic()
        try:
            if has_control_flow(self.graph):
                feed = call(self.compiled.graph_inputs, inputs) if cover else None
                self.compiled.timeout = limit
            result = plain(call(self.compiled, inputs))
        except ch2o_runtime.Error as error:
            result = Failed(error)
        if isinstance(result, Failed) and time.monotonic() - started >= limit:
            self._endless = True
            return _Endless(TimeoutError(f"the graph was still running after {limit:.0f} s"))
        if feed is not None:
            self._briefly(lambda: self._stepper.run(feed))
        return result

    def _briefly(self, work: Callable[[], _Result]) -> _Result | None:
        """Do what only adds to the report. Stepping through a long loop could take hours."""
        try:
            return within(_PATIENCE + 50 * self._slowest, work)
        except TimeoutError:
            return None

    def _compare(
        self, calls: Sequence[Labelled], wanted: list[_Observed], generated: bool
    ) -> list[CallReport]:
        given = self._run_graph(calls, cover=True)
        if self._random and not self._endless:
            wanted = _answered(wanted, lambda: self._run_python(calls))
            given = _answered(given, lambda: self._run_graph(calls))
        # A call that fails leaves Python's model half changed, and the graph's state as it was.
        intact = next((i for i, pair in enumerate(zip(wanted, given)) if _any_failed(pair)), None)
        compared = [
            state.pairings(self.native.model, want.state, got.state)
            for want, got in zip(wanted[:intact], given)
        ]
        compared += [[]] * (len(calls) - len(compared))
        sampled = {}
        if self._random and not self._endless and not all(map(_any_failed, zip(wanted, given))):
            sampled = self._sample(calls, wanted, compared, thorough=not generated)

        reports = []
        for i, ((label, inputs), want, got) in enumerate(zip(calls, wanted, given)):
            report = CallReport(label, describe_inputs(inputs), "match")
            if want.failed or got.failed:
                _judge_failure(report, want, got, generated)
            elif self._random:
                report.outputs = [each for (n, _), each in sampled.items() if n == i]
            else:
                report.outputs = list(self._differences(want, got, compared[i]))
            if i and (intact is None or i < intact):
                report.outputs += self._lost_state(calls[: i + 1], wanted[i - 1], want, got)
            if not self._calls:
                report.outputs += self._tables()
            report.outputs = [c for c in report.outputs if c.problem or _in_result(c.where)]
            if any(each.problem for each in report.outputs):
                report.status = "mismatch"
                if not self._random:
                    self._diagnose(report, calls[: i + 1], want, compared[i], generated)
            if not self._calls and want.failed:
                report.status = "mismatch"  # an example that Python rejects proves nothing
            self._calls.append(report)
            reports.append(report)
        return reports

    def _tables(self) -> Iterator[Comparison]:
        """Compare the weights that the graph takes rows from, since no input reaches them all."""
        graphs = list(saving.graphs(self.graph.graph))
        read = {node.input[0] for g in graphs for node in g.node if "Gather" in node.op_type}
        stored = {each.name: each for g in graphs for each in g.initializer if each.name in read}
        for path, parameter in named_parameters(self.native.model):
            own = array_of(parameter)
            if path in stored and own is not None and own.shape == tuple(stored[path].dims):
                table = np.asarray(onnx.numpy_helper.to_array(stored[path]), own.dtype)
                if not np.array_equal(own, table):
                    yield from compare(own, table, self.tolerance, where=f"weight {path}")

    def _tolerance(self, want: _Observed, pairings: list[state.Pairing], where: str) -> Tolerance:
        if _in_result(where):
            return Tolerance(self.tolerance, self.floor(want.result))
        held = [want.state[path] for each in pairings for path in each.paths]
        leaves = [leaf for _, leaf in flatten([want.result, held])]
        floats = [x for x in leaves if isinstance(x, np.ndarray) and x.dtype.kind == "f"]
        return Tolerance(self.tolerance, _CANCELLED * max(map(magnitude, floats), default=0))

    def _differences(
        self, want: _Observed, got: _Observed, pairings: list[state.Pairing]
    ) -> Iterator[Comparison]:
        yield from compare(want.result, got.result, *self._tolerance(want, pairings, "result"))
        tolerance = self._tolerance(want, pairings, "state")
        for each in pairings:
            pair = state.values(want.state, each.paths), state.values(got.state, each.names)
            yield from compare(*pair, *tolerance, str(each))

    def _sample(
        self,
        calls: Sequence[Labelled],
        wanted: list[_Observed],
        compared: list[list[state.Pairing]],
        thorough: bool,
    ) -> dict[randomness.ResultPath, Comparison]:
        def sample(observed: list[_Observed], side: int) -> randomness.Sample:
            parts: randomness.Sample = {}
            for i, (each, pairings) in enumerate(zip(observed, compared)):
                parts |= {(i, where): x for where, x in randomness.parts(each.result, "result")}
                parts |= {(i, str(p)): state.values(each.state, p[side]) for p in pairings}
            return parts

        return randomness.compare_distributions(
            lambda: sample(self._run_python(calls), 0),
            lambda: sample(self._run_graph(calls), 1),
            lambda key: self._tolerance(wanted[key[0]], compared[key[0]], key[1]),
            thorough,
        )

    def _lost_state(
        self, calls: Sequence[Labelled], before: _Observed, want: _Observed, got: _Observed
    ) -> Iterator[Comparison]:
        tolerance = None if self._random else self.tolerance
        for path in state.unmatched(before.state, want.state, got.state, tolerance):
            if path not in self._is_read:
                self._is_read[path] = state.is_read(self.native, [x for _, x in calls], path)
            if self._is_read[path]:
                problem = "Python carries it from call to call, and no state of the graph equals it"
                yield Comparison(f"state {path}", None, problem)

    def _diagnose(
        self,
        report: CallReport,
        calls: Sequence[Labelled],
        want: _Observed,
        pairings: list[state.Pairing],
        generated: bool,
    ) -> None:
        def errors(others: Sequence[Labelled]) -> dict[str, float]:
            again = self._run_python(others, _PATIENCE + 50 * self._slowest)[-1]
            own = [state.Pairing(each.paths, each.paths) for each in pairings]
            found = () if again.failed else self._differences(want, again, own)
            return {each.where: each.error or 0 for each in found if each.problem}

        if errors(calls):
            report.note = "Python's own result varies from run to run, and the graph's does not"
            return
        wrong = [each for each in report.outputs if each.problem]
        unstable = errors([(label, nudged(inputs, self._rng)) for label, inputs in calls])
        if all(c.where in unstable and (c.error or 0) <= 10 * unstable[c.where] for c in wrong):
            report.note = "rounding the inputs differently changes Python's own result as much"
            if generated:
                report.status = "skipped"
                return
        if len(calls) == 1:
            inputs = calls[0][1]
            feed = call(self.compiled.new_stream().graph_inputs, inputs)
            report.divergence = self._briefly(
                lambda: first_divergence(self.native, self._stepper, inputs, feed, self.tolerance)
            )


_GRAPH_FAILS = "Python answers, but the graph fails"


def _judge_failure(report: CallReport, want: _Observed, got: _Observed, generated: bool) -> None:
    if isinstance(got.result, _Endless):
        report.status, report.note = "mismatch", str(got.result.error)
    elif not want.failed:
        report.status = "skipped" if generated else "rejected"
        report.note = f"{_GRAPH_FAILS}: {got.result.error}"
    elif got.failed:
        report.note = f"both fail; Python raises {want.result}"
    else:
        optional = any(each.is_type_check(want.result.error) for each in FRAMEWORKS)
        report.status = "skipped" if optional else "mismatch"
        report.note = f"the graph answers, but Python raises {want.result}"


def _graph_failed(report: CallReport) -> bool:
    return report.note.startswith(_GRAPH_FAILS)


def _any_failed(observed: Sequence[_Observed]) -> bool:
    return any(each.failed for each in observed)


def _in_result(where: str) -> bool:
    return where.startswith("result")


def _answered(first: list[_Observed], run: Callable[[], list[_Observed]]) -> list[_Observed]:
    """For calls that may fail at random, an answer to each if some further runs give one."""
    for _ in range(2 * randomness.FIRST_ROUND):
        if _any_failed(first):
            first = [other if each.failed else each for each, other in zip(first, run())]
    return first
