"""Lays a model's result out as the graph's outputs."""

from __future__ import annotations

import json
from collections.abc import Hashable, Sequence
from typing import Literal

from ch2o.compile import holders
from ch2o.compile.inputs import Inputs, constant_spec
from ch2o.compile.options import unique
from ch2o.compile.usual_run import usual_truth
from ch2o.errors import Unsupported
from ch2o.graph.ir import Value
from ch2o.interpreter.joins import forms, slots
from ch2o.interpreter.joins.forms import Broken, Fixed, Form, Group, Instance, Leaf, Many, Union
from ch2o.interpreter.joins.packing import Packed, Packer
from ch2o.interpreter.machine import Interpreter
from ch2o.interpreter.state.heap import CONTENTS, refuse
from ch2o.interpreter.state.values import CONTAINERS, Entries, Items, Namespace, Range, Text
from ch2o.pyvalue import PyValue
from ch2o.tensor import PYTHON, Tensor, TensorList, ops
from ch2o.tensor.core import PYTHON_TYPES
from ch2o_runtime.signature import Constant, Option, Spec, TensorSpec, TupleSpec

import numpy as np

_RETURN_PLAINLY = "Return arrays, numbers, None and strings, in tuples, lists and dicts."


class _ResultPacker(Packer):
    """Looks into every container, and into the attributes of the object that is returned."""

    def __init__(self, vm: Interpreter, result: PyValue) -> None:
        super().__init__(vm, -1)
        self._returned = result
        self.seen: set[int] = set()

    def describe(self, value: PyValue, depth: int = 0) -> Form:
        self.seen.add(id(value))
        return super().describe(self._listed(value), depth)

    def pack(self, value: PyValue, form: Form) -> Packed:
        return super().pack(self._listed(value), form)

    def _listed(self, value: PyValue) -> PyValue:
        if isinstance(value, Namespace):
            return self.vm.call(dict, [value])
        return self.vm.call(tuple, [value]) if isinstance(value, range | Range) else value

    def expands(self, value: PyValue) -> bool:
        is_object = hasattr(value, "__dict__") and not callable(value)
        return isinstance(value, CONTAINERS) or (value is self._returned and is_object)


def _holds_arrays(form: Form) -> bool:
    if isinstance(form, Leaf | Fixed):
        leaf = form if isinstance(form, Leaf) else form.like
        return leaf is not None and leaf.mutable
    return any(map(_holds_arrays, [form.element] if isinstance(form, Many) else form.children))


def _is_nested(form: Form) -> bool:
    return isinstance(form, Instance) and CONTENTS not in form.keys


class Outputs:
    def __init__(self, vm: Interpreter, result: PyValue, inputs: Inputs) -> None:
        self.values: dict[str, Value] = {}
        self.kinds: dict[str, type] = {}
        self._flags: dict[str, Value] = {}
        self._taken, self._axis_names = inputs.taken, inputs.axis_names
        self._usually_true = vm.usually_true
        self._in_holder = False
        packer = _ResultPacker(vm, result)
        form = forms.loosened(holders.with_constants(packer.describe(result)))
        inputs.returned |= packer.seen
        fillings = zip(form.slots, packer.pack(result, form).slots)
        row = [slots.filled(each, slots.common_type(slot, [], set())) for slot, each in fillings]
        self.spec = self._lay_out(form, row, "output", False)
        self.values |= self._flags

    def _typed(self, kind: Literal["tensor", "sequence"], name: str) -> TensorSpec:
        value = self.values[name]
        shape = [dim if isinstance(dim, int) else self._axis_names.get(dim) for dim in value.shape]
        return {"kind": kind, "name": name, "dtype": value.dtype.name, "shape": shape}

    def _add(self, label: str, value: Value, kind: type) -> str:
        name = unique(label, self._taken)
        self.values[name], self.kinds[name] = value, kind
        return name

    def _lay_out(self, form: Form, row: Sequence[Value], label: str, in_list: bool) -> Spec:
        """`in_list` says that each value of the row is a sequence of such values."""
        if isinstance(form, Broken):
            raise refuse(form.poison)
        if isinstance(form, Leaf):
            name = self._add(label, row[0], form.kind)
            if form.kind is PYTHON:
                return {"kind": "scalar", "name": name, "type": PYTHON_TYPES[form.dtype].__name__}
            return self._typed("tensor", name)
        if isinstance(form, Many):
            return self._series(form, row, label, in_list)
        if isinstance(form, Union):
            return self._one_of(form, row, label, in_list)
        if isinstance(form, Instance) and CONTENTS in form.keys and not issubclass(form.cls, set):
            return self._lay_out(form.parts[0], row[: len(form.parts[0].slots)], label, in_list)
        if isinstance(form, Group) and issubclass(form.cls, tuple):
            items = self._parts(form, range(len(form.parts)), row, label, in_list)
            kind: Literal["list", "tuple"] = "list" if form.cls is Items else "tuple"
            whole = TupleSpec(kind=kind, items=list(items.values()))
            # A struct sequence, such as what `torch.max` gives, has only the second.
            fields = getattr(form.cls, "_fields", getattr(form.cls, "__match_args__", ()))
            if fields and len(fields) == len(items):
                whole["fields"] = list(fields)
            return whole
        if isinstance(form, Instance | Group) and (_is_nested(form) or form.cls is Entries):
            items = self._parts(form, form.keys, row, label, in_list)
            if items or self._in_holder or not _is_nested(form):
                return {"kind": "dict", "items": [(_key(key), item) for key, item in items.items()]}
        if isinstance(form, Fixed) and (spec := constant_spec(form.value))["kind"] == "constant":
            return spec
        if isinstance(form, Group) and form.cls is Text:
            raise Unsupported(
                "a string made of run-time values cannot be a result", _RETURN_PLAINLY
            )
        raise Unsupported(f"the result holds {form}, which a graph cannot return", _RETURN_PLAINLY)

    def _parts(
        self, form: Form, keys: Sequence[Hashable], row: Sequence[Value], label: str, in_list: bool
    ) -> dict[Hashable, Spec]:
        specs, start, outer = {}, 0, self._in_holder
        self._in_holder = outer or (_is_nested(form) and holders.has_tensors(form))
        for key, part in zip(keys, form.children):
            own, start = row[start : start + len(part.slots)], start + len(part.slots)
            is_data = _holds_arrays(part) or (self._in_holder and holders.is_simple(part))
            if not _is_nested(form) or is_data or isinstance(part, Broken):
                specs[key] = self._lay_out(part, own, f"{label}_{key}", in_list)
        self._in_holder = outer
        return specs

    def _series(self, form: Many, row: Sequence[Value], label: str, in_list: bool) -> Spec:
        leaf = _as_leaf(form.element)
        if leaf is not None and leaf.kind is PYTHON and (form.cls is Items or in_list):
            column = row[-2]
            vector = column if in_list else TensorList(column, Tensor(row[-1])).as_vector().value
            name = self._add(label, vector, PYTHON)
            return {"kind": "numbers", "name": name, "type": PYTHON_TYPES[leaf.dtype].__name__}
        if leaf is not None and form.cls is Items and not in_list:
            return self._typed("sequence", self._add(label, row[-2], leaf.kind))
        if any(slot.is_ragged for slot in form.element.slots):
            raise Unsupported(
                "the result has lists of arrays in a list, and both have run-time lengths",
                "ONNX has no sequence of sequences: stack or concatenate the inner lists.",
            )
        if not form.element.slots:
            raise Unsupported(
                "a list of run-time length must hold arrays or numbers", _RETURN_PLAINLY
            )
        item = self._lay_out(form.element, row[:-1], label, True)
        return {"kind": "each", "container": "list" if form.cls is Items else "tuple", "item": item}

    def _one_of(self, union: Union, row: Sequence[Value], label: str, in_list: bool) -> Spec:
        groups: dict[int | Form, list[int]] = {}  # options that differ only in class look the same
        for i, option in enumerate(union.options):
            groups.setdefault(union.offsets[i] if isinstance(option, Leaf) else option, []).append(
                i
            )
        flags = row[: len(union.options) - 1]
        usual = None if in_list else _usual_option(flags, self._usually_true)
        ordered = sorted(
            groups.values(),
            key=lambda group: (not _holds_arrays(union.options[group[0]]), usual not in group),
        )
        shown = [
            _as_leaf(Union(tuple(union.options[i] for i in g))) or union.options[g[0]]
            for g in ordered
        ]
        if len(shown) > 1 and _holds_arrays(shown[1]) and usual not in ordered[0]:
            raise Unsupported(
                f"the result is {' on one path and '.join(map(_described, shown[:2]))} on another",
                "An output has one type. Return the same structure, dtype and rank on every path.",
            )
        options: list[Option] = []
        for position, (group, option) in enumerate(zip(ordered, shown)):
            offset = union.offsets[group[0]]
            own = row[offset : offset + len(option.slots)]
            spec = self._lay_out(option, own, f"{label}_or" if position else label, in_list)
            when = None
            if position < len(ordered) - 1:
                when = unique(f"{label}_is_{position}", self._taken)
                self._flags[when] = _any_flag(flags, group, in_list)
            options.append({"when": when, "spec": spec})
        return options[0]["spec"] if len(options) == 1 else {"kind": "one_of", "options": options}


def _usual_option(flags: Sequence[Value], usually_true: set[Value]) -> int | None:
    truths = [usual_truth(flag, usually_true) for flag in flags]
    if True in truths:
        return truths.index(True)
    return None if None in truths else len(flags)


def _described(form: Form) -> str:
    return str(form.parts[0] if isinstance(form, Instance) and CONTENTS in form.keys else form)


def _as_leaf(form: Form) -> Leaf | None:
    """The one leaf that every option looks like from outside."""
    leaves = [option for option in forms.options_of(form) if isinstance(option, Leaf)]
    if len(leaves) < len(forms.options_of(form)) or len({leaf.slots[0] for leaf in leaves}) != 1:
        return None
    return max(
        leaves,
        key=lambda leaf: (leaf.mutable, leaf.kind is not PYTHON, leaf.kind.__name__ != "ndarray"),
    )


def _any_flag(flags: Sequence[Value], positions: list[int], in_list: bool) -> Value:
    """Whether one of some options is the true one. The last option has no flag of its own."""
    has_last = len(flags) in positions
    chosen = [flag for i, flag in enumerate(flags) if (i in positions) != has_last]
    tensors = [
        TensorList.of_value(flag).as_vector() if in_list else Tensor(flag) for flag in chosen
    ]
    either = tensors[0]
    for tensor in tensors[1:]:
        either = ops.bitwise("Or", either, tensor)
    return (~either if has_last else either).value


def _key(key: Hashable) -> Constant:
    spec = constant_spec(key.item() if isinstance(key, np.generic) else key)
    if spec["kind"] != "constant":
        raise Unsupported(f"a returned dict cannot have the key {key!r}", "Use strings or numbers.")
    return spec["value"]


def renamed(spec: Spec, names: dict[str, str]) -> Spec:
    """The spec with other names for its outputs."""

    def rename(part: dict[str, object]) -> dict[str, object]:
        return part | {k: names[str(part[k])] for k in ("name", "when") if part.get(k)}

    result: Spec = json.loads(json.dumps(spec), object_hook=rename)
    return result
