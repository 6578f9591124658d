"""Evaluates a model on its inputs, again and again until the plan holds."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import inspect
import sys
from collections.abc import Iterator
from typing import Any

from ch2o import libraries, source
from ch2o.compile import binding
from ch2o.compile.inputs import Inputs
from ch2o.compile.options import Options
from ch2o.compile.results import Outputs
from ch2o.compile.state import Memory, State
from ch2o.errors import Location, Unsupported, report
from ch2o.framework import FRAMEWORKS
from ch2o.graph.builder import Builder
from ch2o.graph.ir import Value
from ch2o.interpreter.machine import Interpreter
from ch2o.interpreter.state.plan import Plan
from ch2o.interpreter.state.signals import LimitExceeded, Raised, Restart
from ch2o_runtime.signature import Spec

_PYTHON_FRAMES = 30_000  # each call of the model takes a few dozen of ours


@dataclasses.dataclass
class Evaluation:
    """A model's graph before it is optimised, with everything that its signature needs."""

    builder: Builder
    inputs: Inputs
    result: Spec
    outputs: dict[str, Value]  # by the names in `result`
    kinds: dict[str, type]  # of the outputs: PYTHON, SCALAR, np.ndarray or a framework's class
    states: list[State]
    weights: dict[int, Value]  # of the model's arrays and parameters that were used, by their ids
    location: Location | None  # of the model's `return`


def evaluate(
    model: Any, examples: Any, options: Options, plan: Plan, differentiable: bool
) -> Evaluation:
    libraries.load()
    arguments, memory = binding.bind(model, examples), Memory(model)
    settled = 0
    with contextlib.ExitStack() as stack:
        stack.enter_context(_deep_recursion())
        for framework in FRAMEWORKS:
            stack.enter_context(framework.mode(model, options.train, differentiable))
        while True:
            vm = Interpreter(plan, _names(model), options.overrides or {})
            with Builder(differentiable).activate() as builder, contextlib.suppress(Restart):
                inputs = Inputs(vm, options, arguments)
                builder.location = _definition(model)
                with _reporting(vm):
                    memory.enter(vm, inputs.taken)
                    result = vm.call(model, inputs.args, inputs.keywords)
                if plan.initialisations > settled:
                    # The sizes that made lazy parameters are pinned again only if those force it.
                    settled, plan.pins, plan.unrolled = plan.initialisations, {}, set()
                    continue
                builder.location = vm.last_return or builder.location
                with _reporting(vm):
                    states = vm.attempt(functools.partial(memory.leave, vm))
                    outputs = vm.attempt(functools.partial(Outputs, vm, result, inputs))
                inputs.finish()
                weights = {key: array.tensor.value for key, array in vm.heap.arrays.items()}
                return Evaluation(
                    builder,
                    inputs,
                    outputs.spec,
                    outputs.values,
                    outputs.kinds,
                    states,
                    weights,
                    builder.location,
                )


@contextlib.contextmanager
def _reporting(vm: Interpreter) -> Iterator[None]:
    try:
        yield
    except Raised as raised:
        if not vm.refusals:  # otherwise it may be only their consequence
            vm.mistakes.append(raised)
    except Unsupported as refusal:
        if not isinstance(refusal, LimitExceeded):
            vm.refuse(refusal)
        refusal.location = refusal.location or vm.last_return
        vm.refusals.append(refusal)
    if problems := vm.refusals or [mistake.as_refusal() for mistake in vm.mistakes]:
        vm.plan.exclude_degenerate(vm.usually_true)
        raise report(problems) from problems[0].__cause__


@contextlib.contextmanager
def _deep_recursion() -> Iterator[None]:
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(max(limit, _PYTHON_FRAMES))
    try:
        yield
    finally:
        sys.setrecursionlimit(limit)


def named_parts(model: Any) -> Iterator[tuple[str, Any]]:
    """Paths for the parts of the model, or of the models that it holds or closes over."""
    root = getattr(model, "__self__", model)
    holders = {"": root}
    if not any(True for framework in FRAMEWORKS for _ in framework.named_parts(root)):
        held = getattr(root, "__dict__", {})
        if inspect.isfunction(root):
            with contextlib.suppress(ValueError):
                found = inspect.getclosurevars(root)
                held = {**found.globals, **found.nonlocals}
        holders = {f"/{name}": held[name] for name in sorted(held)}
    for prefix, holder in holders.items():
        for framework in FRAMEWORKS:
            for path, part in framework.named_parts(holder):
                yield (prefix + path).rstrip("/") or "/", part


def _names(model: Any) -> dict[int, str]:
    names: dict[int, str] = {}
    for path, part in named_parts(model):
        names.setdefault(id(part), path)
    return names


def _definition(model: Any) -> Location | None:
    """Where to point when a fault lies outside any statement of the model."""
    entry = binding.entry_point(model)
    code = getattr(entry, "__code__", None) or getattr(type(entry).__call__, "__code__", None)
    if code is None:
        return None
    file, line = code.co_filename, code.co_firstlineno
    return Location(file, line, code.co_qualname, source.line_text(file, line))
