"""Writes a lowered graph as an ONNX model."""

from __future__ import annotations

import itertools
from collections.abc import Hashable, Sequence

from ch2o.errors import Unsupported
from ch2o.graph.builder import SMALL_CONSTANT, current
from ch2o.graph.ir import Graph, Node, Value
from ch2o.graph.sizes import Dim

import numpy as np
import onnx
from onnx import helper

# Protobuf parses 100 levels of messages. A subgraph takes 3, and the type of a sequence in it 7.
MOST_NESTING = 30


def export(
    graph: Graph, output_names: Sequence[str], axis_names: dict[Dim, str], opset: int
) -> onnx.ModelProto:
    """Inputs must have names. `axis_names` names the run-time sizes of inputs and outputs."""
    _check_nesting(graph, 0)
    imports = [helper.make_opsetid("", opset)]
    model = onnx.ModelProto(
        producer_name="ch2o",
        opset_import=imports,
        ir_version=helper.find_min_ir_version_for(imports),
    )
    _Writer(model.graph, axis_names).write_main(graph, output_names)
    return model


def _check_nesting(graph: Graph, depth: int) -> None:
    for node in graph.nodes:
        if depth == MOST_NESTING and node.subgraphs:
            raise Unsupported(
                f"the graph's branches and loops are nested more than {MOST_NESTING} deep, "
                "and protobuf parses no deeper",
                "Nest less deeply, or compile without the passes (`optimize=False`), "
                "which put some loops in a branch.",
                node.location,
            )
        for subgraph in node.subgraphs:
            _check_nesting(subgraph, depth + 1)


def _returnable(graph: Graph) -> set[Value]:
    """The values that may be outputs as they are. Any other goes through an `Identity`.

    Some runtimes refuse a graph that returns its input.
    """
    return {value for node in graph.nodes for value in node.outputs}


def _shared_outputs(graph: Graph) -> set[Value]:
    """The outputs that a subgraph reads too, which OpenVINO gets wrong without an `Identity`.

    That node goes on the subgraph's side, where onnxruntime drops it. Before an output it would
    copy the tensor: a whole cache of keys, for each token. OpenVINO has no sequences.
    """
    read_inside = {x for node in graph.nodes for inner in node.subgraphs for x in inner.captures()}
    return {value for value in graph.outputs if value in read_inside and not value.sequence}


def _element_type(dtype: np.dtype) -> int:
    return helper.np_dtype_to_tensor_dtype(dtype)


def store_array(array: np.ndarray, proto: onnx.TensorProto) -> None:
    proto.data_type = _element_type(array.dtype)
    proto.dims.extend(array.shape)
    proto.raw_data = array.astype(array.dtype.newbyteorder("<"), copy=False).tobytes()


class _Writer:
    """Names the values, and writes nodes in order. ONNX wants names unique across all subgraphs."""

    def __init__(self, main: onnx.GraphProto, axis_names: dict[Dim, str]) -> None:
        self.main, self.axis_names = main, axis_names
        self.names: dict[Value, str] = {}
        self.parameters: dict[Hashable, Value] = {}
        self.taken: set[str] = set()
        self.numbers = itertools.count()

    def unique(self, wanted: str | None) -> str:
        name = wanted or f"v{next(self.numbers)}"
        while name in self.taken:
            name = f"{wanted or 'v'}_{next(self.numbers)}"
        self.taken.add(name)
        return name

    def write_main(self, graph: Graph, output_names: Sequence[str]) -> None:
        for value in graph.inputs:
            self.names[value] = self.unique(value.name)
        self.taken.update(output_names)
        returnable = _returnable(graph)
        for value, name in zip(graph.outputs, output_names, strict=True):
            if value in returnable:
                self.names.setdefault(value, name)
        self.write(graph, self.main, output_names)
        self.main.name = "main"

    def write(self, graph: Graph, proto: onnx.GraphProto, wanted: Sequence[str] = ()) -> None:
        proto.name = f"graph{next(self.numbers)}"
        small: dict[Value, str] = {}
        for value in graph.inputs:
            self.declare(value, self.define(value), proto.input.add(), proto)
        shared, originals = _shared_outputs(graph), {}
        for node in graph.nodes:
            self.write_node(node, proto, small)
            for value in filter(shared.__contains__, node.outputs):
                originals[value] = self.names[value]
                self.names[value] = self.copy(value, originals[value], self.unique(None), proto)
        self.names.update(originals)

        own = _returnable(graph)
        for position, value in enumerate(graph.outputs):
            name = self.use_as_data(value, proto, small)
            if name != wanted[position] if wanted else value not in own:
                copy = wanted[position] if wanted else self.unique(None)
                name = self.copy(value, name, copy, proto)
            own.discard(value)
            self.declare(value, name, proto.output.add(), proto)

    def copy(self, value: Value, name: str, new_name: str, proto: onnx.GraphProto) -> str:
        location = value.node.location if value.node else None
        label = self.label(Node("Identity", [], {}, location))
        proto.node.add(op_type="Identity", name=label, input=[name], output=[new_name])
        return new_name

    def define(self, value: Value) -> str:
        if value not in self.names:
            self.names[value] = self.unique(None)
        return self.names[value]

    def use(self, value: Value | None, proto: onnx.GraphProto, small: dict[Value, str]) -> str:
        if value is None:
            return ""
        array = value.stored
        if array is None:
            return self.names[value]
        if value.weights is not None:  # tied parameters are stored once
            memory = array.ctypes.data, array.shape, array.strides, array.dtype
            value = self.parameters.setdefault(memory, value)
        # Shape inference cannot see an outer graph's constants, so each graph has its own axes.
        local = value.name is None and array.size <= SMALL_CONSTANT
        names, home = (small, proto) if local else (self.names, self.main)
        if value not in names:
            names[value] = self.unique(value.name)
            store_array(array, home.initializer.add(name=names[value]))
        return names[value]

    def use_as_data(
        self, value: Value | None, proto: onnx.GraphProto, small: dict[Value, str]
    ) -> str:
        """OpenVINO reads an empty initializer as a scalar, so an empty constant is computed."""
        if value is None or value.const is None or value.const.size:
            return self.use(value, proto, small)
        shape = current().constant(np.array(value.const.shape, np.int64))
        node = Node("ConstantOfShape", [shape], {"value": np.zeros(1, value.dtype)}, None)
        node.outputs = [Value(value.type, node)]
        self.write_node(node, proto, small)
        return self.names[node.outputs[0]]

    def label(self, node: Node) -> str:
        """`link|file.py:line|what`, from which the runtime explains a failure."""
        where = f"{node.location.link}|{node.location.user}" if node.location else "|"
        if "label" in node.attributes:
            return f"{where}|{node.attributes['label']}|{next(self.numbers)}"
        return f"{where}|{node.op}_{next(self.numbers)}"

    def write_node(self, node: Node, graph: onnx.GraphProto, small: dict[Value, str]) -> None:
        use = self.use_as_data if node.op in ("Concat", "Loop") else self.use
        inputs = [use(value, graph, small) for value in node.inputs]
        while inputs and not inputs[-1] and node.op != "Loop":
            inputs.pop()
        proto = graph.node.add(op_type=node.op, name=self.label(node), input=inputs)
        for name, value in sorted(node.attributes.items()):
            if name != "label" and value is not None:
                self.write_attribute(name, value, proto)
        proto.output.extend(self.define(value) for value in node.outputs)

    def write_attribute(self, name: str, value: object, node: onnx.NodeProto) -> None:
        if isinstance(value, Graph):
            self.write(value, node.attribute.add(name=name, type=onnx.AttributeProto.GRAPH).g)
        elif isinstance(value, np.ndarray):
            store_array(value, node.attribute.add(name=name, type=onnx.AttributeProto.TENSOR).t)
        else:
            plain = _element_type(value) if isinstance(value, np.dtype) else value
            node.attribute.append(helper.make_attribute(name, plain))

    def declare(
        self, value: Value, name: str, info: onnx.ValueInfoProto, graph: onnx.GraphProto
    ) -> None:
        info.name = name
        kind = info.type.sequence_type.elem_type if value.sequence else info.type
        kind.tensor_type.elem_type = _element_type(value.dtype)
        kind.tensor_type.shape.SetInParent()
        for size in value.shape:
            dim = kind.tensor_type.shape.dim.add()
            if isinstance(size, int):
                dim.dim_value = size
            elif graph is self.main and size in self.axis_names:
                dim.dim_param = self.axis_names[size]
