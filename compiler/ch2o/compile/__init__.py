"""Compiles a model and its example inputs to an ONNX model."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence

from ch2o.compile.options import DynamicAxes, Options
from ch2o.compile.pipeline import build
from ch2o.pyvalue import PyValue

import onnx


def compile_model(
    model: Callable[..., PyValue],
    inputs: Sequence[PyValue] | Mapping[str, PyValue],
    *,
    dynamic_axes: Mapping[str, DynamicAxes] | None = None,
    fixed: Collection[str] = (),
    input_names: Sequence[str] | None = None,
    output_names: Sequence[str] | None = None,
    opset: int = 18,
    overrides: Mapping[PyValue, PyValue] | None = None,
    train: bool = False,
    optimize: bool = True,
    target: str = "default",
    quantize: str | None = None,
) -> onnx.ModelProto:
    """Compile a link, method or function from its source, with its weights inside.

    Args:
        inputs: Example arguments, by position or by name. They give types, and sizes only
            where an axis has to be pinned.
        dynamic_axes: For an input, the axes to keep dynamic, as a list or as a dict of their
            names. Its other axes are pinned. Every axis of an input that is left out is dynamic.
        fixed: The parameters whose example values are compiled in as constants.
        input_names: Names for the graph's inputs, in order, instead of the parameters' names.
        output_names: Names for the graph's results, in order.
        opset: The version of ONNX's operator set.
        overrides: For a function that does not compile, one to compile in its place.
        train: Whether to compile in training mode.
        optimize: Whether to run the graph passes.
        target: "portable" gives a graph for other runtimes than onnxruntime: it has no sequences,
            and reports failures in an output.
        quantize: "int8" stores large weights in 8 bits. The results are then only near Python's.

    Raises:
        CompileError: The graph could not be made to give Python's answer.
    """
    options = Options(
        dynamic_axes,
        fixed,
        input_names,
        output_names,
        opset,
        overrides,
        train,
        optimize,
        target,
        quantize,
    )
    return build(model, inputs, options)
