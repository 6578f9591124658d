"""Rules that users write, in terms of ONNX operators."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import TypeVar

from ch2o import libraries
from ch2o.errors import Unsupported
from ch2o.framework import framework_of
from ch2o.graph.ir import Type
from ch2o.graph.sizes import Dim
from ch2o.interpreter import registry
from ch2o.interpreter.state.signals import Signal
from ch2o.pyvalue import PyValue
from ch2o.tensor import PYTHON, SCALAR, Tensor
from ch2o.tensor.core import as_tensor, nodes

import numpy as np
import onnx
from onnx import helper, numpy_helper

Function = TypeVar("Function", bound=Callable[..., PyValue])
_OPSET = 18


def onnx_rule(
    target: Callable[..., PyValue], *, returns: type | None = None
) -> Callable[[Function], Function]:
    """Compile every call of `target` with the decorated function, from now on.

    It is called with an object whose `node` method emits ONNX operators, and then with the call's
    arguments. Arrays and run-time numbers arrive as graph values, which have `dtype` and `ndim`.
    It returns a value or a tuple of them. They are of the class `returns`, `numpy.ndarray` or
    `chainer.Variable`; by default they are Variables if any argument is.
    """
    if not callable(target):
        raise TypeError(f"onnx_rule needs the function to replace, not {target!r}")

    def define(function: Function) -> Function:
        @functools.wraps(function)
        def rule(*args: PyValue, **keywords: PyValue) -> PyValue:
            kinds = [x.kind for x in (*args, *keywords.values()) if isinstance(x, Tensor)]
            others = (kind for kind in kinds if kind not in (PYTHON, SCALAR, np.ndarray))
            try:
                result = function(_Emitter(), *args, **keywords)
            except (Signal, Unsupported):
                raise
            except Exception as error:  # it is neither the model's mistake nor ours
                cause = f"the rule `{function.__name__}` raises {type(error).__name__}: {error}"
                raise Unsupported(cause, "Mend the rule.") from error
            return _of_kind(result, returns or next(others, np.ndarray))

        libraries.load()  # or a library's own rule would replace this one later
        registry.rule(target)(rule)
        return function

    return define


def _of_kind(result: PyValue, kind: type) -> PyValue:
    if isinstance(result, tuple | list):
        return type(result)(_of_kind(item, kind) for item in result)
    if not isinstance(result, Tensor):
        return result
    framework = framework_of(kind)
    return result.of_kind(framework.tensor_class if framework else kind)


class _Emitter:
    def node(
        self, op: str, inputs: Sequence[PyValue], outputs: int = 1, **attributes: PyValue
    ) -> PyValue:
        """Emit an operator of opset 18, and give its result, or a tuple of several `outputs`.

        An input is a graph value, an array, None for one that is left out, or a Python number,
        which takes the dtype of the first input.
        """
        try:
            schema = onnx.defs.get_schema(op, _OPSET)
            operands = _operands(inputs)
            made = helper.make_node(
                op,
                ["" if x is None else f"in{i}" for i, x in enumerate(operands)],
                [f"out{i}" for i in range(outputs)],
                **{name: _as_attribute(value) for name, value in attributes.items()},
            )
            results = _infer(schema, made, operands)
        except (
            onnx.defs.SchemaError,
            onnx.checker.ValidationError,
            onnx.shape_inference.InferenceError,
        ) as error:
            raise Unsupported(
                f"a rule emits an invalid `{op}`: {error}", "Mend the rule."
            ) from None
        # The graph passes expect every attribute to be spelt out.
        given = [
            *(a.default_value for a in schema.attributes.values() if a.default_value.name),
            *made.attribute,
        ]
        spelt = {each.name: _from_attribute(each) for each in given}
        if op == "Transpose":
            spelt.setdefault("perm", list(range(len(results[0].shape)))[::-1])
        values = nodes(op, operands, results, **spelt)
        return values[0] if outputs == 1 else tuple(values)


def _operands(inputs: Sequence[PyValue]) -> list[PyValue]:
    first = next((x.dtype for x in inputs if isinstance(x, Tensor | np.ndarray)), None)
    weak = [type(x) in (int, float) or (isinstance(x, Tensor) and x.kind is PYTHON) for x in inputs]
    return [x if x is None else as_tensor(x, first if w else None) for x, w in zip(inputs, weak)]


def _as_attribute(value: PyValue) -> PyValue:
    if isinstance(value, np.ndarray):
        return numpy_helper.from_array(value)
    if isinstance(value, np.dtype | type):
        return helper.np_dtype_to_tensor_dtype(np.dtype(value))
    return float(value) if isinstance(value, Tensor) and value.dtype.kind == "f" else _static(value)


def _static(value: PyValue) -> PyValue:
    if isinstance(value, tuple | list):
        return [_as_attribute(item) for item in value]
    return value.__index__() if isinstance(value, Tensor) else value


def _from_attribute(attribute: onnx.AttributeProto) -> PyValue:
    value = helper.get_attribute_value(attribute)
    if attribute.name in ("to", "dtype"):
        return helper.tensor_dtype_to_np_dtype(value)
    if isinstance(value, onnx.TensorProto):
        return numpy_helper.to_array(value)
    return value.decode() if isinstance(value, bytes) else value


def _infer(schema: PyValue, node: onnx.NodeProto, operands: list[PyValue]) -> list[Type]:
    names: dict[Dim, str] = {}
    types, data = {}, {}
    for name, x in zip(node.input, operands):
        if x is not None:
            shape = [
                d if isinstance(d, int) else names.setdefault(d, f"d{len(names)}") for d in x.dims
            ]
            types[name] = helper.make_tensor_type_proto(
                helper.np_dtype_to_tensor_dtype(x.dtype), shape
            )
            if x.const is not None:
                data[name] = numpy_helper.from_array(x.const)
    imports = [helper.make_opsetid("", _OPSET)]
    inferred = onnx.shape_inference.infer_node_outputs(
        schema, node, types, data, opset_imports=imports
    )
    dims = {name: dim for dim, name in names.items()}
    results = []
    for name in node.output:
        tensor = inferred.get(name, onnx.TypeProto()).tensor_type
        if not tensor.HasField("shape"):
            raise Unsupported(
                f"ONNX cannot tell the rank of a rule's `{node.op_type}`",
                "Give it constant axes or a shape of fixed length, and use only tensors.",
            )
        sizes = [
            d.dim_value if d.HasField("dim_value") else dims.get(d.dim_param)
            for d in tensor.shape.dim
        ]
        results.append(Type(helper.tensor_dtype_to_np_dtype(tensor.elem_type), tuple(sizes)))
    return results
