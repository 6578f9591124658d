"""Evaluates a model on its inputs, again and again until the plan holds."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import logging
from collections.abc import Callable, Collection, Iterator

from ch2o import libraries, source
from ch2o.compile import binding
from ch2o.compile.containers import GraphMatch, strict_ones
from ch2o.compile.inputs import Inputs
from ch2o.compile.options import Options
from ch2o.compile.results import Outputs
from ch2o.compile.state import KeptPlaces, State
from ch2o.errors import (
    CompileError,
    InternalError,
    Location,
    Unsupported,
    internal_error,
    own_faults,
    report,
)
from ch2o.framework import FRAMEWORKS, named_parts
from ch2o.graph.builder import Builder, current
from ch2o.graph.dependence import sources
from ch2o.graph.ir import Value
from ch2o.interpreter.machine import Interpreter
from ch2o.interpreter.state.plan import Plan
from ch2o.interpreter.state.signals import Fault, LimitExceeded, Raised, Restart
from ch2o.process import Headroom
from ch2o.pyvalue import PyValue
from ch2o_runtime.signature import Spec

_log = logging.getLogger("ch2o")


@dataclasses.dataclass
class Evaluation:
    """A model's graph before it is optimised, with everything that its signature needs."""

    builder: Builder
    inputs: Inputs
    result: Spec
    outputs: dict[str, Value]  # by the names in `result`
    kinds: dict[str, type]  # of the outputs: PYTHON, SCALAR, np.ndarray or a framework's class
    states: list[State]
    location: Location | None  # of the model's `return`


def evaluate(
    model: PyValue,
    examples: binding.Examples,
    options: Options,
    plan: Plan,
    differentiable: bool,
    prepare: Callable[[Interpreter], None] | None = None,
) -> Evaluation:
    """`prepare` is called before each call of the model, with the builder active."""
    libraries.load()  # first, as a framework knows which method takes the model's arguments
    try:
        return _evaluate(model, examples, options, plan, differentiable, prepare)
    except CompileError:
        if not libraries.load():
            raise
    _log.debug("restart: the model has imported a package that has rules")
    plan.pins, plan.unrolled = {}, set()
    return evaluate(model, examples, options, plan, differentiable, prepare)


def _evaluate(
    model: PyValue,
    examples: binding.Examples,
    options: Options,
    plan: Plan,
    differentiable: bool,
    prepare: Callable[[Interpreter], None] | None,
) -> Evaluation:
    arguments = binding.bind(model, examples)
    with own_faults(lambda: _definition(model)), contextlib.ExitStack() as stack:
        for framework in FRAMEWORKS:
            stack.enter_context(framework.mode(model, options.train, differentiable))
        headroom = stack.enter_context(Headroom())
        job = _Job(model, arguments, options, differentiable, prepare, headroom)
        kept, settled = KeptPlaces(model), 0
        while True:
            try:
                evaluation = job.run(plan, kept, settled)
                break
            except _Initialised:
                # The sizes that made lazy parameters are pinned again only if those force it.
                settled, plan.pins, plan.unrolled = plan.initialisations, {}, set()
                _log.debug("restart: lazy parameters have been initialised")
            except Restart as restart:
                place = restart.location.user if restart.location else "the start"
                _log.debug("restart at %s: %s", place, restart.reason)
        is_same = functools.partial(job.gives_again, evaluation, plan, kept)
        evaluation.inputs.make_strict(strict_ones(evaluation.inputs.suspects(), is_same))
        return evaluation


class _Initialised(Exception):
    """An evaluation has made lazy parameters, which the next one will find in place."""


@dataclasses.dataclass
class _Job:
    """What all the evaluations of one compilation share."""

    model: PyValue
    arguments: list[binding.Argument]
    options: Options
    differentiable: bool
    prepare: Callable[[Interpreter], None] | None
    headroom: Headroom

    def run(
        self, plan: Plan, kept: KeptPlaces, settled: int, swapped: Collection[int] = ()
    ) -> Evaluation:
        vm = Interpreter(plan, _names(self.model), self.options.overrides or {}, self.headroom)
        with Builder(self.differentiable).activate() as builder, contextlib.ExitStack() as stack:
            for framework in FRAMEWORKS if plan.takes_gradients else ():
                builder.differentiable = builder.takes_gradients = True
                stack.enter_context(framework.mode(self.model, self.options.train, True))
            inputs = Inputs(vm, self.options, self.arguments, swapped)
            builder.location = _definition(self.model)
            with _reporting(vm):
                kept.enter(vm, inputs.taken)
                if self.prepare is not None:
                    self.prepare(vm)
                result = vm.call(self.model, inputs.args, inputs.keywords)
            if plan.initialisations > settled:
                raise _Initialised
            vm.containers.has_returned = True
            builder.location = vm.last_return or builder.location
            with _reporting(vm):
                states = vm.attempt(functools.partial(kept.leave, vm))
                outputs = vm.attempt(functools.partial(Outputs, vm, result, inputs))
            inputs.finish()
        spec, values, kinds = outputs.spec, outputs.values, outputs.kinds
        return Evaluation(builder, inputs, spec, values, kinds, states, builder.location)

    def gives_again(
        self, first: Evaluation, plan: Plan, kept: KeptPlaces, swapped: Collection[int]
    ) -> bool:
        """Whether swapping some lists and tuples among the arguments changes nothing."""
        _log.debug("trying the other container for %s", first.inputs.labels(swapped))
        plan = plan.fork()
        try:
            second = self.run(plan, kept.copy(), plan.initialisations, swapped)
        except (Restart, _Initialised, CompileError, InternalError):
            return False
        finally:
            for undo in reversed(plan.undo):
                undo()
        match = GraphMatch()
        return (
            first.result == second.result
            and match.graphs(first.builder.graph, second.builder.graph)
            and match.values(_ends(first), _ends(second))
        )


def _ends(evaluation: Evaluation) -> list[Value]:
    return [*evaluation.outputs.values(), *(state.output for state in evaluation.states)]


@contextlib.contextmanager
def _reporting(vm: Interpreter) -> Iterator[None]:
    """Make one error of what went wrong. What follows a refusal may be only its consequence."""
    certain = []
    try:
        yield
    except Raised as raised:
        certain.append(raised.as_refusal(on_every_call=True))
    except Fault as fault:
        if not vm.refusals:
            vm.plan.exclude_degenerate(vm.usually_true)
            raise internal_error(fault.error, fault.location) from fault.error
    except Unsupported as refusal:
        if not isinstance(refusal, LimitExceeded):
            vm.refuse(refusal)
        refusal.location = refusal.location or vm.last_return
        vm.refusals.append(refusal)
    mistakes = [mistake.as_refusal(on_every_call=False) for mistake in vm.mistakes]
    if problems := vm.refusals or mistakes + certain:
        vm.plan.exclude_degenerate(vm.usually_true)
        _pin_for_packages(vm, problems[0].location)
        vm.plan.track_identities()
        vm.plan.track_state()
        raise report(problems) from problems[0].__cause__


def _pin_for_packages(vm: Interpreter, refused_at: Location | None) -> None:
    """The user cannot edit an installed package, so start again with less left open, if possible.

    A bool argument that it tests may switch off the part that is refused. And the items of a list
    argument are told apart if its length is known.
    """
    pinnable = current().pinnable
    for flag, place in vm.conditions.items():
        if place and not place.user.is_users_own:
            switches = [
                each for each in sources((flag, "value")) if type(pinnable.get(each)) is bool
            ]
            vm.plan.make_static(switches, [], place)
    if refused_at and not refused_at.user.is_users_own:
        vm.plan.make_static([each for each in pinnable if each[1] == "length"], [], refused_at)


def _names(model: PyValue) -> dict[int, str]:
    names: dict[int, str] = {}
    for path, part in named_parts(model):
        names.setdefault(id(part), path)
    return names


def _definition(model: PyValue) -> Location | None:
    """Where to point when a fault lies outside any statement of the model."""
    entry = binding.entry_point(model)
    code = getattr(entry, "__code__", None) or getattr(type(entry).__call__, "__code__", None)
    if code is None:
        return None
    file, line = code.co_filename, code.co_firstlineno
    return Location(file, line, code.co_qualname, source.line_text(file, line))
