"""From an evaluated model to a ModelProto."""

from __future__ import annotations

import json
import warnings
from collections.abc import Callable

from ch2o import progress
from ch2o.autodiff import UNMARK
from ch2o.backend import saving
from ch2o.backend.checks import lower_guards
from ch2o.backend.complexes import lower_complex
from ch2o.backend.export import export, store_array
from ch2o.backend.legalize import legalize
from ch2o.backend.legalize.nesting import bring_weights_near
from ch2o.backend.legalize.tuning import tune_kernels
from ch2o.backend.packing import pack_weights
from ch2o.backend.quantize import expose_products, quantize
from ch2o.compile.binding import Examples
from ch2o.compile.defaults import add_defaults
from ch2o.compile.evaluation import Evaluation, evaluate
from ch2o.compile.options import Options, unique
from ch2o.compile.portable import Portable
from ch2o.compile.results import renamed, version_of
from ch2o.errors import CompileError, own_faults
from ch2o.graph.operators import draws
from ch2o.graph.passes import Pass, run_passes
from ch2o.graph.rewriting import remove_dead
from ch2o.interpreter.machine import Interpreter
from ch2o.interpreter.state.plan import Plan
from ch2o.optimize import PASSES, PRUNE, layers_for
from ch2o.pyvalue import PyValue
from ch2o.tensor.core import as_tensor
from ch2o_runtime import signature

import numpy as np
import onnx

_NAMES_SHOWN = 4
_SMALL_STATE = 1024  # bytes; saving would not move such an initializer out of the file


def build(
    model: PyValue,
    inputs: Examples,
    options: Options,
    extend: Callable[[Evaluation], None] | None = None,
    prepare: Callable[[Interpreter], None] | None = None,
) -> onnx.ModelProto:
    """With `extend`, gradient stops are recorded, and it may change the results and the states.

    It is called with the builder active and the graph pruned. A state that it adds must have a
    named input that is not yet among the graph's. `prepare` is as for `evaluate`.
    """
    if extend is not None and options.quantize:
        raise CompileError(
            "quantize is for inference: rounding has no gradient, and 8 bits would lose a "
            "training step's updates. Train in float, and quantise the trained model"
        )
    plan = Plan()
    try:
        with progress.shown():
            evaluation = evaluate(model, inputs, options, plan, extend is not None, prepare)
            with evaluation.builder.activate() as builder, own_faults(lambda: builder.location):
                proto, described = _finish(evaluation, options, extend)
                add_defaults(described, model, inputs, evaluation.inputs.are_written)
                _store_first_state(proto, described, evaluation)
                proto.metadata_props.add(key=signature.KEY, value=json.dumps(described))
    except BaseException:
        for undo in reversed(plan.undo):
            undo()
        raise
    notes = list(evaluation.builder.warnings)
    if plan.initialised:
        listed = _some(plan.initialised)
        notes.append(f"lazy parameters were initialised, and are untrained: {listed}")
    for note in notes:
        warnings.warn(note, stacklevel=3)
    return proto


def apply_passes(evaluation: Evaluation, *passes: Pass) -> None:
    """Transform the graph, and follow the values of the results and the states."""
    graph, states = evaluation.builder.graph, evaluation.states
    graph.inputs += [state.input for state in states if state.input not in graph.inputs]
    graph.outputs = [*evaluation.outputs.values(), *(state.output for state in states)]
    run_passes(graph, *passes)
    evaluation.outputs = dict(zip(evaluation.outputs, graph.outputs))
    for state, value in zip(states, graph.outputs[len(evaluation.outputs) :]):
        state.output = value


def _made_by(stage: str) -> Pass:
    """It changes nothing, but shows the graph that a stage has just built."""
    return Pass(stage, lambda graph: None)


def _finish(
    evaluation: Evaluation, options: Options, extend: Callable[[Evaluation], None] | None
) -> tuple[onnx.ModelProto, signature.Signature]:
    builder, inputs = evaluation.builder, evaluation.inputs
    graph = builder.graph
    if builder.takes_gradients:  # they are in the graph by now
        builder.differentiable = False
        apply_passes(evaluation, UNMARK)
    apply_passes(evaluation, _made_by("evaluate"), PRUNE, Pass("lower_complex", lower_complex))
    _warn_of_nan(evaluation)
    if extend is not None:
        extend(evaluation)
        apply_passes(evaluation, _made_by("differentiate"), PRUNE)
    if options.optimize:
        run_passes(graph, *PASSES, layers_for(options.opset))
    if options.quantize:
        expose_products(graph)
    if portable := options.target == "portable" and Portable(evaluation):
        guarded = bool(portable.failures)
    else:
        run_passes(graph, Pass("pack_weights", pack_weights))
        if options.optimize:
            run_passes(graph, Pass("tune_kernels", tune_kernels))
        guarded = lower_guards(graph)
    if not graph.outputs:  # ONNX needs one, even if the result is constant
        graph.outputs, guarded = [as_tensor(0).value], True
    legalize(graph, options.opset)
    run_passes(graph, Pass("remove_dead", remove_dead))
    if options.quantize:
        run_passes(graph, Pass("quantize", quantize))
    if options.optimize and not portable:
        run_passes(graph, Pass("bring_weights_near", bring_weights_near))

    names = list(evaluation.outputs if options.output_names is None else options.output_names)
    if len(names) != len(evaluation.outputs):
        raise CompileError(
            f"output_names has {len(names)} names for {len(evaluation.outputs)} outputs"
        )
    if clashes := set(names) & set(inputs.values):
        raise CompileError(f"the name {min(clashes)!r} is given to an input and an output")
    states: list[signature.StateEntry] = [
        {
            "name": str(state.input.name),
            "input": str(state.input.name),
            "output": unique(f"{state.input.name}.next", inputs.taken),
            "initial": [],  # until the size of the rest is known
        }
        for state in evaluation.states
    ]
    guard = unique("guard", inputs.taken) if guarded else None
    described: signature.Signature = {
        "version": version_of(evaluation.result),
        "parameters": inputs.parameters,
        "result": renamed(evaluation.result, dict(zip(evaluation.outputs, names))),
        "state": states,
        "pins": inputs.pins,
        "minimums": [
            {"input": str(value.name), "axis": axis, "value": least, "source": str(at and at.user)}
            for (value, axis), (least, at) in builder.minimums.items()
        ],
        "guard": guard,
        "random": draws(graph.nodes),
    }
    if options.quantize:
        described.update({"quantize": options.quantize, "options": options.recorded()})
    names += [state["output"] for state in states]
    if portable:
        names = portable.declare(described, names)
    names += filter(None, [guard])
    return export(graph, names, inputs.axis_names, options.opset), described


def _some(names: list[str]) -> str:
    return ", ".join(names[:_NAMES_SHOWN]) + ", ..." * (len(names) > _NAMES_SHOWN)


def _warn_of_nan(evaluation: Evaluation) -> None:
    """The graph is right, but the training that made such weights has most likely diverged."""
    names = [
        value.name or "a parameter"
        for value in evaluation.builder.graph.captures()
        if (array := value.stored if value.name else value.weights) is not None
        and array.dtype.kind == "f"
        and np.isnan(array.min(initial=0))
    ]
    if names:
        evaluation.builder.warnings[f"these weights hold NaN: {_some(names)}"] = None


def _store_first_state(
    proto: onnx.ModelProto, described: signature.Signature, evaluation: Evaluation
) -> None:
    """In the signature, or if the file has no room for that, in initializers."""
    initials = [state.initial for state in evaluation.states]
    size = sum(x.nbytes for each in initials for x in (each if isinstance(each, list) else [each]))
    fits = saving.fits_in_signature(proto, size)

    def store(array: np.ndarray, state: str) -> signature.Stored:
        if fits or array.nbytes <= _SMALL_STATE:
            return signature.encode_array(array)
        described["version"] = 2
        name = unique(f"{state}.initial", evaluation.inputs.taken)
        store_array(array, proto.graph.initializer.add(name=name, doc_string=saving.FIRST_STATE))
        return {"dtype": array.dtype.name, "shape": list(array.shape), "initializer": name}

    for entry, initial in zip(described["state"], initials):
        if isinstance(initial, list):
            entry["initial"] = [store(each, entry["name"]) for each in initial]
        else:
            entry["initial"] = store(initial, entry["name"])
