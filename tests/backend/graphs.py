"""Builds a graph from a function of tensors, and runs it in a bare session with default options."""

from ch2o.backend.export import export
from ch2o.backend.legalize import legalize
from ch2o.graph.builder import Builder
from ch2o.graph.ir import Type, Value
from ch2o.graph.rewriting import remove_dead
from ch2o.tensor import Tensor

import onnx
import onnxruntime


def build(function, *arrays, legal=True, fixed=True, opset=18):
    """The model and the warnings. Without `fixed`, the inputs' sizes are known only at run time."""
    with Builder().activate() as builder:
        graph = builder.graph
        for i, a in enumerate(arrays):
            shape = a.shape if fixed else (None,) * a.ndim
            graph.inputs.append(Value(Type(a.dtype, shape), name=f"x{i}"))
        graph.outputs = [function(*map(Tensor, graph.inputs)).value]
        if legal:
            legalize(graph, opset)
        remove_dead(graph)
        model = export(graph, ["y"], {}, opset)
    onnx.checker.check_model(model, full_check=True)
    return model, list(builder.warnings)


def answer(model, *arrays):
    session = onnxruntime.InferenceSession(model.SerializeToString())
    return session.run(None, {f"x{i}": a for i, a in enumerate(arrays)})[0]


def run(function, *arrays, **options):
    return answer(build(function, *arrays, **options)[0], *arrays)
