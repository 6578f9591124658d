"""Compiles a model together with its backward pass."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence

from ch2o.autodiff import UNMARK
from ch2o.compile.evaluation import Evaluation
from ch2o.compile.options import Options, unique
from ch2o.compile.pipeline import apply_passes, build
from ch2o.errors import CompileError
from ch2o.framework import named_parameters
from ch2o.graph.builder import Builder, current
from ch2o.graph.ir import Value
from ch2o.interpreter.machine import Interpreter
from ch2o.interpreter.state.heap import Heap
from ch2o.pyvalue import PyValue
from ch2o.training.backward import (
    backward,
    expect_no_state_in,
    is_itself,
    value_of,
)
from ch2o_runtime.signature import DictSpec, Spec, TensorSpec, TupleSpec, leaves

import onnx


def compile_gradients(
    model: Callable[..., PyValue],
    inputs: Sequence[PyValue] | Mapping[str, PyValue],
    train: bool = True,
    *,
    wrt: Collection[str] = (),
    **options: PyValue,
) -> onnx.ModelProto:
    """Compile a graph that gives `(result, gradients)`.

    The gradients are those of the sum of the result's elements, in a dict keyed as `namedparams()`
    is. A parameter that the call did not use gets zeros.

    Args:
        train: Whether to compile in training mode.
        wrt: Names of the model's arguments whose gradients to add to the dict.
        options: Those of `compile_model`.

    Raises:
        CompileError: The graph could not be made to give Chainer's answer.
    """
    checked = Options(train=train, **options)
    if isinstance(wrt, str):
        raise CompileError(f"wrt must be a list of names, not {wrt!r}")

    heaps: dict[Builder, Heap] = {}  # the model may be evaluated several times

    def prepare(vm: Interpreter) -> None:
        heaps[current()] = vm.heap
        expect_no_state_in(vm.heap, model, is_itself)

    def add_gradients(evaluation: Evaluation) -> None:
        heap = heaps[evaluation.builder]
        weights = {path: value_of(heap, each) for path, each in named_parameters(model)}
        arguments = {name: _argument(evaluation, name) for name in wrt}
        variables = list(weights.values())
        variables += [x for spec in arguments.values() for x in _floats(evaluation, spec)]
        gradients = backward(evaluation, heap, checked, variables)

        def output(label: str, x: Value) -> Spec:
            name = unique(f"{label}.grad", evaluation.inputs.taken)
            evaluation.outputs[name] = gradients[x]
            return TensorSpec(
                kind="sequence" if x.sequence else "tensor",
                name=name,
                dtype=x.dtype.name,
                shape=[dim if isinstance(dim, int) else None for dim in x.shape],
            )

        def laid_out_as(spec: Spec) -> Spec:
            if spec["kind"] == "dict":
                items = [(key, laid_out_as(item)) for key, item in spec["items"]]
                return DictSpec(kind="dict", items=items)
            if spec["kind"] == "tuple" or spec["kind"] == "list":
                return TupleSpec(kind=spec["kind"], items=list(map(laid_out_as, spec["items"])))
            for x in _floats(evaluation, spec):
                return output(next(iter(leaves(spec)))["name"], x)
            return {"kind": "constant", "value": None}

        found = DictSpec(
            kind="dict", items=[(path, output(path, x)) for path, x in weights.items()]
        )
        found["items"] += [(name, laid_out_as(spec)) for name, spec in arguments.items()]
        evaluation.result = TupleSpec(kind="tuple", items=[evaluation.result, found])
        apply_passes(evaluation, UNMARK)

    return build(model, inputs, checked, add_gradients, prepare)


def _argument(evaluation: Evaluation, name: str) -> Spec:
    specs = {each["name"]: each["spec"] for each in evaluation.inputs.parameters}
    if name not in specs:
        raise CompileError(f"wrt names `{name}`, but the parameters are {list(specs)}")
    if not _floats(evaluation, specs[name]):
        raise CompileError(f"wrt names `{name}`, which holds no run-time array of floats")
    return specs[name]


def _floats(evaluation: Evaluation, spec: Spec) -> list[Value]:
    arrays = [leaf for leaf in leaves(spec) if leaf["kind"] in ("tensor", "sequence")]
    values = [evaluation.inputs.values[leaf["name"]] for leaf in arrays]
    return [value for value in values if value.dtype.kind == "f"]
