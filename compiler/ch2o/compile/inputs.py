"""Turns example arguments into the graph's inputs and the values that the model gets."""

from __future__ import annotations

import collections
import functools
import math
from collections.abc import Collection, Iterable, Mapping
from typing import Literal, NamedTuple

from ch2o.compile import holders
from ch2o.compile.binding import Argument
from ch2o.compile.options import Options, unique
from ch2o.errors import CompileError
from ch2o.framework import framework_of
from ch2o.graph.builder import current
from ch2o.graph.ir import Type, Value
from ch2o.graph.sizes import Dim
from ch2o.interpreter.machine import Interpreter
from ch2o.interpreter.objects import lists
from ch2o.interpreter.state.values import NUMBERS, Array, Entries, Items, Series, retuple
from ch2o.pyvalue import PyValue
from ch2o.tensor import PYTHON, SCALAR, Tensor, TensorList, ops
from ch2o.tensor.overflow import LARGE_INT
from ch2o_runtime.signature import (
    ConstantSpec,
    DictSpec,
    NumberSpec,
    ObjectSpec,
    Parameter,
    Pin,
    Spec,
    TensorSpec,
    TupleSpec,
    fingerprint,
)

import numpy as np

_REQUESTED = "requested"
_NOT_WRITTEN = "the compiled model leaves its caller's arguments as they are"


class _Container(NamedTuple):
    """A list or tuple among the arguments."""

    label: str
    value: PyValue
    spec: TensorSpec | NumberSpec | TupleSpec


def _as_array(example: PyValue) -> tuple[np.ndarray, type] | None:
    """The contents and kind of an example that is a tensor."""
    kind: type = SCALAR if isinstance(example, np.generic) else np.ndarray
    if framework := framework_of(type(example)):
        example, kind = framework.to_array(example), framework.tensor_class
    if not isinstance(example, np.ndarray | np.generic) or isinstance(example, str):
        return None
    return np.asanyarray(example), kind


def constant_spec(value: PyValue) -> ConstantSpec | ObjectSpec:
    plain = value is None or type(value) in (bool, int, str)
    if plain or (type(value) is float and math.isfinite(value)):
        return {"kind": "constant", "value": value}
    return {"kind": "object", "fingerprint": fingerprint(value)}


class Inputs:
    """The containers at the positions `swapped` become tuples if lists, and lists if tuples."""

    def __init__(
        self, vm: Interpreter, options: Options, arguments: list[Argument], swapped: Collection[int]
    ) -> None:
        self.vm, self.options = vm, options
        self.values: dict[str, Value] = {}
        self.axis_names: dict[Dim, str] = {}
        self.pins: list[Pin] = []
        self.taken = {*(options.input_names or ()), *(options.output_names or ())}
        self._given_names = list(options.input_names or ())
        self._named_axes: dict[str, tuple[Dim, int]] = {}
        self._dicts: list[tuple[PyValue, DictSpec]] = []
        self._containers: list[_Container] = []
        self._swapped = swapped
        self._mutables: list[tuple[str, PyValue]] = []
        self._argument = Argument("", None, "default")  # the one that is being converted
        self._holders: list[PyValue] = []  # the outermost is first while one is being converted
        self._opened: set[int] = set()  # the ids of the examples' holders and what they hold
        self._changed: dict[int, str] = {}  # the labels of the changed holders, by their ids
        self.returned: set[int] = set()  # the ids of the objects in the result
        self._unused_axes = set(options.dynamic_axes or ())
        self._reserved = {argument.name for argument in arguments}

        self.args: list[PyValue] = []
        self.keywords: dict[str, PyValue] = {}
        self.parameters: list[Parameter] = []
        for argument in arguments:
            self._add(argument)
        self._check_names(arguments)

    def _add(self, argument: Argument) -> None:
        self._argument, name, example = argument, argument.name, argument.example
        spec: Spec
        if argument.passed == "default" or name in self.options.fixed:
            value, spec = self.vm.heap.wrap(example), constant_spec(example)
        else:
            self._reserved.discard(name)
            value, spec = self._convert(example, name)
            if argument.starred:
                name = str(spec.get("name", name))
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
        builder = current()
        for identity, label in self._changed.items():
            if identity not in self.returned:
                builder.warn(f"the argument `{label}` is changed, but {_NOT_WRITTEN}")
        for label, mutable in self._mutables:
            stale = self.vm.heap.staleness(mutable)
            if stale and not any(f"`{label}`, but" in note for note in builder.warnings):
                builder.warn(f"argument `{label}`: {stale.cause}, but {_NOT_WRITTEN}")

    @property
    def are_written(self) -> bool:
        """Whether the model changes any argument in place."""
        return any(_NOT_WRITTEN in note for note in current().warnings)

    def suspects(self) -> list[int]:
        """The positions of the containers whose class may have mattered."""
        noted = self.vm.containers.noted
        return [i for i, each in enumerate(self._containers) if id(each.value) in noted]

    def labels(self, positions: Iterable[int]) -> list[str]:
        return [self._containers[position].label for position in positions]

    def make_strict(self, positions: Iterable[int]) -> None:
        for position in positions:
            _, value, spec = self._containers[position]
            spec["strict"] = True
            if spec["kind"] == "tuple" and hasattr(value, "_fields"):
                spec["fields"] = list(value._fields)

    def _watch_writes(self, mutable: PyValue, label: str) -> PyValue:
        if self._holders:
            note = functools.partial(self._changed.setdefault, id(self._holders[0]))
            self.vm.heap.write_backs[id(mutable)] = functools.partial(note, self._argument.name)
            return mutable
        warning = f"this changes the argument `{label}`, but {_NOT_WRITTEN}"
        self.vm.heap.write_backs[id(mutable)] = functools.partial(current().warn, warning)
        self._mutables.append((label, mutable))
        return mutable

    def _array(self, tensor: Tensor, label: str) -> PyValue:
        if tensor.kind in (PYTHON, SCALAR):
            return tensor
        return self._watch_writes(self.vm.heap.born(Array(tensor)), label)

    def _convert(self, example: PyValue, label: str) -> tuple[PyValue, Spec]:
        heap = self.vm.heap
        if tensor := _as_array(example):
            value = self._declare(label, [tensor[0]])
            return self._array(Tensor(value, tensor[1]), label), self._spec("tensor", value)
        if holders.is_plain_object(example) and (self._holders or holders.leads_to_tensor(example)):
            return self._holder(example, label)
        if self._holders and type(example) is bool:
            return example, constant_spec(example)
        if type(example) in NUMBERS:
            return self._number(example, label)
        if type(example) is list or isinstance(example, tuple):
            return self._container(example, label)
        is_dict = type(example) in (dict, collections.OrderedDict)
        if is_dict and all(constant_spec(key)["kind"] == "constant" for key in example):
            entries = {key: self._convert(item, f"{label}_{key}") for key, item in example.items()}
            mapping = heap.new(type(example), Entries((k, pair[0]) for k, pair in entries.items()))
            spec: DictSpec = {"kind": "dict", "items": [(k, v[1]) for k, v in entries.items()]}
            self._dicts.append((mapping, spec))
            return self._watch_writes(mapping, label), spec
        example = str(example) if isinstance(example, np.str_) else example
        return self._watch_writes(heap.wrap(example), label), constant_spec(example)

    def _holder(self, example: PyValue, label: str) -> tuple[PyValue, Spec]:
        if id(example) in self._opened:
            raise CompileError(
                f"input `{label}` is an object that the inputs hold twice\n"
                "  Pass it once, or compile it in with `fixed`."
            )
        self._opened.add(id(example))
        heap, cls = self.vm.heap, type(example)
        spec: DictSpec = {"kind": "dict", "items": [], "any_order": True}
        spec["object"] = {"type": cls.__qualname__, "others": []}
        self._holders.append(holder := heap.new(cls))
        for key, item in vars(example).items():
            if holders.is_data(item):
                value, inner = self._convert(item, f"{label}_{key}")
                spec["items"].append((key, inner))
            else:
                value = heap.wrap(item)
                spec["object"]["others"].append((key, fingerprint(item)))
            heap.put((id(holder), key), value)
        self._watch_writes(holder, label)
        return self._holders.pop(), spec

    def _container(self, example: PyValue, label: str) -> tuple[PyValue, Spec]:
        run: lists.Run
        spec: TensorSpec | NumberSpec | TupleSpec
        is_list = isinstance(example, list)
        if is_list and not self._holders and (uniform := self._uniform_list(example, label)):
            run, spec = uniform
        else:
            pairs = [self._convert(item, f"{label}_{i}") for i, item in enumerate(example)]
            run = tuple(item for item, _ in pairs)
            spec = {"kind": "list" if is_list else "tuple", "items": [each for _, each in pairs]}
        is_strict = bool(self._holders or self._argument.option_of)  # a trial would cost too much
        if is_list != (not is_strict and len(self._containers) in self._swapped):
            value = self._watch_writes(self.vm.heap.new(list, lists.retyped(run, Items)), label)
        elif isinstance(run, Series):
            value = lists.retyped(run, tuple)
        else:
            value = retuple(tuple if is_list else type(example), list(run))
        if isinstance(run, Series):
            self._mutables.append((label, run.cell))
        if is_strict:
            spec["strict"] = True
            if spec["kind"] == "tuple" and hasattr(value, "_fields"):
                spec["fields"] = list(value._fields)
        else:
            self._containers.append(_Container(label, value, spec))
            self.vm.containers.watched.add(id(value))
        return value, spec

    def _number(self, example: PyValue, label: str) -> tuple[PyValue, Spec]:
        value = self._declare(label, [_numbers(example, label)])
        spec: Spec = {"kind": "scalar", "name": str(value.name), "type": type(example).__name__}
        if (source := self._argument.option_of) and not self._holders:
            self.vm.options.add(value)
            if type(example) is bool:
                self.vm.plan.pins.setdefault((str(value.name), "value"), source)
        return example if self._pin_value(value, example) else Tensor(value, PYTHON), spec

    def _uniform_list(
        self, example: list[PyValue], label: str
    ) -> tuple[lists.Run, TensorSpec | NumberSpec] | None:
        spec: TensorSpec | NumberSpec
        classes = set(map(type, example))
        if len(classes) == 1 and classes <= set(NUMBERS):
            value = self._declare(label, [_numbers(example, label)], numbers=True)
            spec = {"kind": "numbers", "name": str(value.name), "type": type(example[0]).__name__}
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
            if self._pin(spec["name"], "length", "length", len(example)):
                ops.require(length == len(example), ValueError(f"`{label}` has a pinned length"))
                length = len(example)
            else:
                current().pinnable[value, "length"] = len(example)
            items = TensorList(value, length, tensors[0][1])
        if isinstance(items.length, Tensor):
            return lists.of_tensors(self.vm, items, dense=True), spec
        return Items(self._array(x, label) for x in items), spec

    def _pin(
        self,
        name: str,
        aspect: int | str,
        what: Literal["axis", "length", "value"],
        value: float | list[float],
        requested: bool = False,
    ) -> bool:
        """Record a pin, if the user or the plan wants it."""
        source = _REQUESTED if requested else self.vm.plan.pins.get((name, aspect))
        if source and what == "axis":
            self.pins.append(
                Pin(input=name, what=what, axis=int(aspect), value=value, source=source)
            )
        elif source:
            self.pins.append(Pin(input=name, what=what, value=value, source=source))
        return bool(source)

    def _pin_value(self, value: Value, example: PyValue) -> bool:
        if not self._pin(str(value.name), "value", "value", example):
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
            requested = chosen is not None and axis not in chosen
            if requested and any(example.shape[axis] != size for example in examples):
                raise CompileError(
                    f"axis {axis} of `{name}` varies in the example: it must be dynamic"
                )
            if self._pin(name, axis, "length" if numbers else "axis", size, requested):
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

    def _spec(self, kind: Literal["tensor", "sequence"], value: Value) -> TensorSpec:
        shape = [dim if isinstance(dim, int) else self.axis_names.get(dim) for dim in value.shape]
        return {"kind": kind, "name": str(value.name), "dtype": value.dtype.name, "shape": shape}


def _numbers(example: PyValue, label: str) -> np.ndarray:
    items = example if isinstance(example, list) else [example]
    if any(type(item) is int and abs(item) >= LARGE_INT for item in items):
        raise CompileError(f"input `{label}` is too large: an int must be below 2**62")
    return np.array(example, np.int64 if type(items[0]) is int else None)
