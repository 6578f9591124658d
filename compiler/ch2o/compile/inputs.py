"""Turns example arguments into the graph's inputs and the values that the model gets."""

from __future__ import annotations

import collections
import math
from collections.abc import Mapping
from typing import Any

from ch2o.compile.binding import Argument
from ch2o.compile.options import Options, unique
from ch2o.errors import CompileError
from ch2o.framework import framework_of
from ch2o.graph.builder import current
from ch2o.graph.ir import Type, Value
from ch2o.graph.sizes import Dim
from ch2o.interpreter.machine import Interpreter
from ch2o.interpreter.objects import lists
from ch2o.interpreter.state.plan import LARGE_INT
from ch2o.interpreter.state.values import NUMBERS, Array, Entries, Items
from ch2o.tensor import PYTHON, SCALAR, Tensor, TensorList, ops
from ch2o_runtime.signature import Spec, fingerprint

import numpy as np

_REQUESTED = "requested"


def _as_array(example: Any) -> tuple[np.ndarray, type] | None:
    """The contents and kind of an example that is a tensor."""
    kind: type = SCALAR if isinstance(example, np.generic) else np.ndarray
    if framework := framework_of(type(example)):
        example, kind = framework.to_array(example), framework.tensor_class
    if not isinstance(example, np.ndarray | np.generic) or isinstance(example, str):
        return None
    return example, kind  # type: ignore[return-value]


def constant_spec(value: Any) -> Spec:
    plain = value is None or type(value) in (bool, int, str)
    if plain or (type(value) is float and math.isfinite(value)):
        return {"kind": "constant", "value": value}
    return {"kind": "object", "fingerprint": fingerprint(value)}


class Inputs:
    def __init__(self, vm: Interpreter, options: Options, arguments: list[Argument]) -> None:
        self.vm, self.options = vm, options
        self.values: dict[str, Value] = {}
        self.axis_names: dict[Dim, str] = {}
        self.pins: list[dict[str, Any]] = []
        self.taken = {*(options.input_names or ()), *(options.output_names or ())}
        self._given_names = list(options.input_names or ())
        self._named_axes: dict[str, tuple[Dim, int]] = {}
        self._dicts: list[tuple[Any, Spec]] = []
        self._unused_axes = set(options.dynamic_axes or ())
        self._reserved = {argument.name for argument in arguments}

        self.args: list[Any] = []
        self.keywords: dict[str, Any] = {}
        self.parameters: list[dict[str, Any]] = []
        for argument in arguments:
            self._add(argument)
        self._check_names(arguments)

    def _add(self, argument: Argument) -> None:
        name, example = argument.name, argument.example
        if argument.passed == "default" or name in self.options.fixed:
            value, spec = self.vm.heap.wrap(example), constant_spec(example)
        else:
            self._reserved.discard(name)
            value, spec = self._convert(example, name)
            if argument.starred:
                name = spec.get("name", name)
        if argument.passed == "position":
            self.args.append(value)
        elif argument.passed == "keyword":
            self.keywords[name] = value
        self.parameters.append({"name": name, "keyword_only": argument.keyword_only, "spec": spec})

    def _check_names(self, arguments: list[Argument]) -> None:
        names = [argument.name for argument in arguments]
        if unknown := sorted(set(self.options.fixed) - set(names)):
            raise CompileError(f"fixed names `{unknown[0]}`, but the parameters are {names}")
        if self._unused_axes:
            stray, known = min(self._unused_axes), list(self.values)
            raise CompileError(f"dynamic_axes names `{stray}`, but the inputs are {known}")
        wanted = self.options.input_names
        if wanted is not None and len(wanted) != len(self.values):
            raise CompileError(f"input_names has {len(wanted)} names for {len(self.values)} inputs")

    def finish(self) -> None:
        """Note what the evaluation showed."""
        for mapping, spec in self._dicts:
            spec["any_order"] = id(mapping) not in self.vm.order_matters

    def _convert(self, example: Any, label: str) -> tuple[Any, Spec]:
        heap = self.vm.heap
        if tensor := _as_array(example):
            value = self._declare(label, [tensor[0]])
            held = Tensor(value, tensor[1])
            return held if tensor[1] is SCALAR else heap.born(Array(held)), self._spec(
                "tensor", value
            )
        if type(example) in NUMBERS:
            return self._number(example, label)
        if type(example) is list and (uniform := self._uniform_list(example, label)):
            return heap.new(list, uniform[0]), uniform[1]
        if type(example) is list or isinstance(example, tuple):
            pairs = [self._convert(item, f"{label}_{i}") for i, item in enumerate(example)]
            items, specs = [item for item, _ in pairs], [spec for _, spec in pairs]
            if isinstance(example, list):
                return heap.new_list(items), {"kind": "list", "items": specs}
            return tuple.__new__(type(example), items), {"kind": "tuple", "items": specs}
        is_dict = type(example) in (dict, collections.OrderedDict)
        if is_dict and all(constant_spec(key)["kind"] == "constant" for key in example):
            entries = {key: self._convert(item, f"{label}_{key}") for key, item in example.items()}
            mapping = heap.new(type(example), Entries((k, pair[0]) for k, pair in entries.items()))
            spec = {"kind": "dict", "items": [[key, pair[1]] for key, pair in entries.items()]}
            self._dicts.append((mapping, spec))
            return mapping, spec
        example = str(example) if isinstance(example, np.str_) else example
        return heap.wrap(example), constant_spec(example)

    def _number(self, example: Any, label: str) -> tuple[Any, Spec]:
        value = self._declare(label, [_numbers(example, label)])
        spec = {"kind": "scalar", "name": value.name, "type": type(example).__name__}
        return example if self._pin_value(value, example) else Tensor(value, PYTHON), spec

    def _uniform_list(self, example: list[Any], label: str) -> tuple[Any, Spec] | None:
        classes = set(map(type, example))
        if len(classes) == 1 and classes <= set(NUMBERS):
            value = self._declare(label, [_numbers(example, label)], numbers=True)
            spec = {"kind": "numbers", "name": value.name, "type": type(example[0]).__name__}
            if self._pin_value(value, example):
                return Items(example), spec
            whole = TensorList.unstack(Tensor(value))
            items = TensorList(whole.value, whole.length, PYTHON)
        else:
            tensors = [tensor for item in example if (tensor := _as_array(item))]
            sorts = {(array.dtype, array.ndim, kind) for array, kind in tensors}
            if len(tensors) < len(example) or len(sorts) != 1:
                return None
            value = self._declare(label, [array for array, _ in tensors], sequence=True)
            spec, length = self._spec("sequence", value), TensorList.of_value(value).length
            if self._pin(value.name, "length", {"what": "length", "value": len(example)}):
                ops.require(length == len(example), ValueError(f"`{label}` has a pinned length"))
                length = len(example)
            else:
                current().pinnable[value, "length"] = len(example)
            items = TensorList(value, length, tensors[0][1])
        if isinstance(items.length, Tensor):
            return lists.of_tensors(self.vm, items, dense=True), spec
        scalars = items.kind in (PYTHON, SCALAR)
        return Items(x if scalars else self.vm.heap.born(Array(x)) for x in items), spec

    def _pin(self, name: Any, aspect: int | str, pin: dict[str, Any], source: Any = None) -> bool:
        if source := source or self.vm.plan.pins.get((name, aspect)):
            self.pins.append({"input": name, **pin, "source": source})
        return bool(source)

    def _pin_value(self, value: Value, example: Any) -> bool:
        if not self._pin(value.name, "value", {"what": "value", "value": example}):
            current().pinnable[value, "value"] = example
            return False
        x, wanted = Tensor(value), np.array(example)
        differences = ops.cast((x != wanted) & (wanted == wanted), np.int64)
        ops.require(ops.reduce("Sum", differences) == 0, ValueError(f"`{value.name}` is pinned"))
        return True

    def _declare(
        self, label: str, examples: list[np.ndarray], sequence: bool = False, numbers: bool = False
    ) -> Value:
        first = examples[0]
        if first.dtype.kind not in "biuf" or first.dtype.itemsize > 8 or not first.dtype.isnative:
            raise CompileError(
                f"input `{label}` has dtype {first.dtype}, which a graph cannot take"
            )
        if isinstance(first, np.matrix) or hasattr(first, "mask"):
            raise CompileError(f"input `{label}` is a {type(first).__name__}: pass a plain ndarray")
        if self._given_names:
            name = self._given_names.pop(0)
        else:
            name = unique(label, self.taken | self._reserved)
            self.taken.add(name)
        chosen = self._chosen_axes(name, label, first.ndim)
        shape: list[Dim | None] = []
        for axis, size in enumerate(first.shape):
            pin = {"what": "length"} if numbers else {"what": "axis", "axis": axis}
            requested = _REQUESTED if chosen is not None and axis not in chosen else None
            if requested and any(example.shape[axis] != size for example in examples):
                raise CompileError(
                    f"axis {axis} of `{name}` varies in the example: it must be dynamic"
                )
            if self._pin(name, axis, {**pin, "value": size}, requested):
                if chosen and not requested:
                    source = self.pins[-1]["source"]
                    current().warn(f"axis {axis} of `{name}` cannot be dynamic: {source} pins it")
                shape.append(size)
                continue
            shared, known = self._named_axes.get((chosen or {}).get(axis) or "", (None, size))
            if known != size:
                raise CompileError(
                    f"the axes named {chosen and chosen[axis]!r} differ in the example"
                )
            shape.append(None if sequence else shared)

        value = self.values[name] = Value(Type(first.dtype, tuple(shape), sequence), name=name)
        current().graph.inputs.append(value)
        for axis, dim in enumerate(value.shape):
            if shape[axis] is None and len({example.shape[axis] for example in examples}) == 1:
                current().pinnable[value, axis] = first.shape[axis]
            if sequence:
                continue
            if given := (chosen or {}).get(axis):
                self._named_axes.setdefault(given, (dim, first.shape[axis]))
            if not isinstance(dim, int):
                self.axis_names.setdefault(dim, given or f"{name}_{axis}")
        return value

    def _chosen_axes(self, name: str, label: str, rank: int) -> dict[int, str | None] | None:
        table = self.options.dynamic_axes or {}
        key = next((each for each in (name, label) if each in table), None)
        if key is None:
            return None
        self._unused_axes.discard(key)
        given = table[key]
        if not isinstance(given, Mapping | list | tuple | range):
            raise CompileError(
                f"dynamic_axes[{key!r}] must be a list of axes or a dict of their names"
            )
        axes = dict(given) if isinstance(given, Mapping) else dict.fromkeys(given)
        if wrong := [
            axis for axis in axes if not isinstance(axis, int) or not -rank <= axis < rank
        ]:
            raise CompileError(
                f"dynamic_axes has axis {wrong[0]!r} of `{key}`, whose rank is {rank}"
            )
        return {axis % rank: given_name for axis, given_name in axes.items()}

    def _spec(self, kind: str, value: Value) -> Spec:
        shape = [dim if isinstance(dim, int) else self.axis_names.get(dim) for dim in value.shape]
        return {"kind": kind, "name": value.name, "dtype": value.dtype.name, "shape": shape}


def _numbers(example: Any, label: str) -> np.ndarray:
    items = example if isinstance(example, list) else [example]
    if any(type(item) is int and abs(item) >= LARGE_INT for item in items):
        raise CompileError(f"input `{label}` is too large: an int must be below 2**62")
    return np.array(example, np.int64 if type(items[0]) is int else None)
