"""Compares a graph with native execution."""

from __future__ import annotations

import contextlib
import functools
import os
import signal
import tempfile
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import ch2o
import ch2o_runtime
from ch2o.backend import saving
from ch2o.testing import randomness
from ch2o.testing.comparison import DEFAULT_TOLERANCE, Comparison, compare, is_array, plain
from ch2o.testing.divergence import first_divergence
from ch2o.testing.native import Inputs, Native, Raised, call
from ch2o.testing.report import CallReport, Report
from ch2o.testing.stepping import Stepper, has_control_flow
from ch2o.testing.variants import nudged, variants

import numpy as np
import onnx

DEFAULT_GENERATED = 4
_GRADIENT_NOISE = 1e-6  # of the largest gradient: what is left of one that should cancel to zero


def verify(
    model: Any,
    inputs: Inputs,
    graph: onnx.ModelProto | str | os.PathLike[str] | None = None,
    *,
    more_inputs: Sequence[Inputs] = (),
    generated: int = DEFAULT_GENERATED,
    tolerance: float = DEFAULT_TOLERANCE,
    train: bool = False,
    backprop: bool = False,
    seed: int = 0,
) -> Report:
    """Compare `graph`, by default compiled here, with `model` run natively.

    They are compared on `inputs`, on `more_inputs`, and on up to `generated` inputs with other
    sizes and values. The model is left as it was. The report is true if all of them match.
    """
    if not isinstance(inputs, list | tuple | Mapping):
        raise TypeError(f"inputs must be a list, tuple or dict, not {type(inputs).__name__}")
    if graph is None:
        graph = compile_graph(model, inputs, train=train, backprop=backprop)
    elif not isinstance(graph, onnx.ModelProto):
        graph = saving.read(graph)
    with Verifier(model, graph, tolerance, train=train, backprop=backprop, seed=seed) as verifier:
        for label, each in labelled([inputs, *more_inputs]):
            verifier.check(verifier.repeated(label, each))
        verifier.check_generated(inputs, generated)
        return verifier.report()


def compile_graph(model: Any, inputs: Inputs, *, backprop: bool, **options: Any) -> onnx.ModelProto:
    return (ch2o.compile_gradients if backprop else ch2o.compile_model)(model, inputs, **options)


def labelled(calls: Sequence[Inputs]) -> list[tuple[str, Inputs]]:
    return [(f"input set {i}" if i else "example", inputs) for i, inputs in enumerate(calls)]


class Verifier(contextlib.ExitStack):
    """Checks calls against one graph, and gathers the report."""

    def __init__(
        self,
        model: Any,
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
        self.compiled = ch2o_runtime.load(self._loadable(graph))
        self._random = bool(self.compiled.signature["random"])
        self._rng = np.random.default_rng(seed)
        self._calls: list[CallReport] = []
        self._slowest = 0.0
        self.callback(np.random.set_state, np.random.get_state())
        np.random.seed(seed)

    def _loadable(self, graph: onnx.ModelProto) -> Any:
        if not saving.needs_external_data(graph):
            return graph
        folder = self.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True))
        saving.save(graph, path := os.path.join(folder, "model.onnx"))
        return path

    @functools.cached_property
    def _stepper(self) -> Stepper:
        return Stepper(self.graph)

    def report(self) -> Report:
        unreached = self._stepper.unreached() if has_control_flow(self.graph) else []
        return Report(self._calls, unreached, self._random)

    def floor(self, want: Any) -> float:
        """The absolute error that is allowed besides the tolerance."""
        if not self.native.backprop:
            return 0.0
        sizes = [np.abs(each[np.isfinite(each)]).max(initial=0) for each in want[1].values()]
        return _GRADIENT_NOISE * float(max(sizes, default=0))

    def check(self, calls: Sequence[tuple[str, Inputs]]) -> list[Any]:
        """Check labelled calls that follow one another from the initial state.

        Gives Python's outcomes.
        """
        started = time.monotonic()
        wanted = self.native.run(inputs for _, inputs in calls)
        self._slowest = max(self._slowest, time.monotonic() - started)
        self._compare(calls, wanted, generated=False)
        return wanted

    def repeated(self, label: str, inputs: Inputs) -> list[tuple[str, Inputs]]:
        """A call, and then the same again if there is state for the first to leave."""
        again = [(f"{label}, called again", inputs)] if self.compiled.signature["state"] else []
        return [(label, inputs), *again]

    def check_generated(self, example: Inputs, count: int) -> None:
        """Check up to `count` variants of the example, passing over those that Python rejects."""
        tried, failure = 0, None
        for inputs in variants(self.compiled.signature, example, self._rng):
            if tried == count:
                return
            calls = self.repeated(f"generated {tried + 1}", inputs)
            with _time_limit(5 + 50 * self._slowest):  # made-up values may keep a `while` going
                wanted = self.native.run(inputs for _, inputs in calls)
            failure = next((each for each in wanted if isinstance(each, Raised)), None)
            if failure is None:
                tried += 1
                self._compare(calls, wanted, generated=True)
        if not tried:
            note = f"Python rejects every one, the last with {failure}"
            self._calls.append(CallReport("generated", "various", "skipped", note=note))

    def _compare(self, calls: Sequence[tuple[str, Inputs]], wanted: list, generated: bool) -> None:
        sequence = [inputs for _, inputs in calls]
        given = self._run_graph(sequence, cover=True)
        samples = [(wanted, given)]
        if self._random:
            for _ in range(randomness.SAMPLES - 1):
                samples.append((self.native.run(sequence), self._run_graph(sequence)))
        for i, (label, inputs) in enumerate(calls):
            report = CallReport(label, describe_inputs(inputs), "match")
            self._judge(report, [s[0][i] for s in samples], [s[1][i] for s in samples], generated)
            if not self._calls and isinstance(wanted[i], Raised):
                report.status = "mismatch"  # an example that Python rejects proves nothing
            if report.status == "mismatch" and report.outputs and not self._random:
                self._diagnose(report, sequence[: i + 1], wanted[i], generated)
            self._calls.append(report)

    def _run_graph(self, calls: Sequence[Inputs], cover: bool = False) -> list[Any]:
        self.compiled.reset_states()
        outcomes = []
        for inputs in calls:
            try:
                if cover and has_control_flow(self.graph):
                    self._stepper.run(call(self.compiled.graph_inputs, inputs))
                outcomes.append(plain(call(self.compiled, inputs)))
            except ch2o_runtime.Error as error:
                outcomes.append(Raised(error))
        return outcomes

    def _judge(self, report: CallReport, wanted: list, given: list, generated: bool) -> None:
        wants, gots = ([x for x in side if not isinstance(x, Raised)] for side in (wanted, given))
        if wants and gots:
            floor = self.floor(wants[0])
            if self._random:
                report.outputs += randomness.compare_samples(wants, gots, self.tolerance, floor)
            else:
                report.outputs += compare(wants[0], gots[0], self.tolerance, floor)
            if any(each.problem for each in report.outputs):
                report.status = "mismatch"
        elif wants:
            # A refusal at run time breaks no promise, but the user's own inputs must be taken.
            report.status = "skipped" if generated else "rejected"
            report.note = f"Python answers, but the graph fails: {given[0].error}"
        elif not gots:
            report.note = f"both fail; Python raises {wanted[0]}"
        else:
            # Chainer's own type checks need not be repeated at run time.
            optional = type(wanted[0].error).__name__ == "InvalidType"
            report.status = "skipped" if optional else "mismatch"
            report.note = f"the graph answers, but Python raises {wanted[0]}"

    def _diagnose(
        self, report: CallReport, calls: list[Inputs], want: Any, generated: bool
    ) -> None:
        def differences(outcome: Any) -> list[Comparison]:
            if isinstance(outcome, Raised):
                return []
            return [
                c for c in compare(want, outcome, self.tolerance, self.floor(want)) if c.problem
            ]

        if differences(self.native.run(calls)[-1]):
            report.note = "Python's own result varies from run to run, and the graph's does not"
            return
        unstable = differences(self.native.run([nudged(each, self._rng) for each in calls])[-1])
        errors = {each.where: each.error for each in unstable}
        if all(
            each.where in errors and (each.error or 0) <= 10 * (errors[each.where] or 0)
            for each in report.outputs
            if each.problem
        ):
            report.note = "rounding the inputs differently changes Python's own result as much"
            if generated:
                report.status = "skipped"
                return
        if len(calls) == 1:
            feed = call(self.compiled.new_stream().graph_inputs, calls[0])
            report.divergence = first_divergence(
                self.native, self._stepper, calls[0], feed, self.tolerance
            )


def describe_inputs(inputs: Inputs) -> str:
    if isinstance(inputs, Mapping):
        return ", ".join(f"{name}={_describe(value)}" for name, value in inputs.items())
    return ", ".join(map(_describe, inputs))


def _describe(value: Any) -> str:
    if is_array(value):
        return f"{value.dtype}[{','.join(map(str, value.shape))}]"
    if isinstance(value, list | tuple):
        return f"[{describe_inputs(value) if len(value) < 5 else f'{len(value)} items'}]"
    if isinstance(value, Mapping):
        return f"{{{describe_inputs(value)}}}"
    if isinstance(value, float):
        return f"{value:.4g}"
    return repr(value) if isinstance(value, str | int | None) else type(value).__name__


@contextlib.contextmanager
def _time_limit(seconds: float) -> Iterator[None]:
    """Raise TimeoutError in the block, where an alarm is to be had and nobody else uses it."""
    usable = hasattr(signal, "setitimer") and threading.current_thread() is threading.main_thread()
    if not usable or signal.getitimer(signal.ITIMER_REAL)[0]:
        yield
        return

    def expire(number: int, frame: Any) -> None:
        raise TimeoutError(f"no answer in {seconds:.0f} s")

    previous = signal.signal(signal.SIGALRM, expire)
    signal.setitimer(signal.ITIMER_REAL, seconds, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)
