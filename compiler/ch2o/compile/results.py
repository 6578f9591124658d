"""Lays a model's result out as the graph's outputs."""

from __future__ import annotations

import dataclasses
import functools
import json
from collections.abc import Hashable, Iterator, Sequence
from typing import Literal

from ch2o.compile import holders
from ch2o.compile.inputs import Inputs, constant_spec
from ch2o.compile.options import unique
from ch2o.compile.usual_run import usual_truth
from ch2o.errors import Unsupported
from ch2o.graph.ir import Value
from ch2o.interpreter.joins import forms, slots
from ch2o.interpreter.joins.forms import (
    Broken,
    Fixed,
    Form,
    Group,
    Instance,
    Labels,
    Leaf,
    Many,
    Union,
)
from ch2o.interpreter.joins.packing import Packed, Packer, Unique
from ch2o.interpreter.machine import Interpreter
from ch2o.interpreter.objects import lists
from ch2o.interpreter.state.frames import Frame
from ch2o.interpreter.state.heap import CONTENTS, refuse
from ch2o.interpreter.state.values import CONTAINERS, Entries, Items, Namespace, Range, Record, Text
from ch2o.pyvalue import PyValue
from ch2o.tensor import PYTHON, Tensor, TensorList, ops
from ch2o.tensor.core import PYTHON_TYPES
from ch2o_runtime.signature import Constant, EachSpec, Option, Spec, TensorSpec, TupleSpec, leaves

import numpy as np

_RETURN_PLAINLY = "Return arrays, numbers, None and strings, in tuples, lists and dicts."
_CONTAINERS: dict[type, Literal["list", "tuple", "dict"]]
_CONTAINERS = {Items: "list", tuple: "tuple", Entries: "dict"}


@dataclasses.dataclass(eq=False)
class _Column:
    """The value in one slot of the result, and the outputs that are made of it."""

    value: Value
    names: list[str] = dataclasses.field(default_factory=list)


_Row = Sequence[_Column]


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
        if type(value) is Entries and any(isinstance(key, tuple) for key in value):
            pairs = lists.stored(self.vm, Items(value.items()))  # JSON has no such keys
            return lists.retyped(pairs, Entries)
        return self.vm.call(tuple, [value]) if isinstance(value, range | Range) else value

    def expands(self, value: PyValue) -> bool:
        is_object = hasattr(value, "__dict__") and not callable(value)
        return isinstance(value, CONTAINERS) or (value is self._returned and is_object)


def _leaves(form: Form) -> Iterator[Leaf]:
    if isinstance(leaf := form.like if isinstance(form, Fixed) else form, Leaf):
        yield leaf
    for part in form.inside:
        yield from _leaves(part)


def _holds_arrays(form: Form) -> bool:
    return any(leaf.mutable for leaf in _leaves(form))


def _is_data(form: Form) -> bool:
    """Whether it is made only of what a graph can return."""
    if isinstance(form, Fixed):
        return isinstance(form.value, str) or constant_spec(form.value)["kind"] == "constant"
    if isinstance(form, Group | Instance) and issubclass(form.cls, Record | Frame | Unique | set):
        return _is_text(form)
    return all(map(_is_data, form.inside))


def _value_of(form: Form) -> PyValue:
    return form.value if isinstance(form, Fixed) else None


def _is_text(form: Form) -> bool:
    """Whether it is one of some static strings, or such strings joined by a static one."""
    if isinstance(form, Group) and form.cls is Text:
        _, make, operands = form.parts
        if _value_of(make) is not str.join or isinstance(operands, Union):
            return False
        separator, parts = operands.children
        items = [item for run in forms.options_of(parts) for item in run.inside]
        return isinstance(_value_of(separator), str) and all(map(_is_text, items))
    if isinstance(form, Union) or form is forms.NOTHING:
        return all(map(_is_text, form.children))
    return isinstance(form, Labels) or isinstance(_value_of(form), str)


def _is_nested(form: Form) -> bool:
    return isinstance(form, Instance) and CONTENTS not in form.keys


class Outputs:
    def __init__(self, vm: Interpreter, result: PyValue, inputs: Inputs) -> None:
        self.values: dict[str, Value] = {}
        self.kinds: dict[str, type] = {}
        self._flags: dict[str, Value] = {}
        self._taken, self._axis_names = inputs.taken, inputs.axis_names
        self._usually_true = vm.usually_true
        self._in_holder = self._in_list = False
        packer = _ResultPacker(vm, result)
        form = forms.loosened(holders.with_constants(packer.describe(result)))
        inputs.returned |= packer.seen
        fillings = zip(form.slots, packer.pack(result, form).slots)
        row = [slots.filled(each, slots.common_type(slot, [], set())) for slot, each in fillings]
        self.spec = self._lay_out(form, list(map(_Column, row)), "output", 0)
        self.values |= self._flags

    def _typed(self, kind: Literal["tensor", "sequence"], name: str) -> TensorSpec:
        value = self.values[name]
        shape = [dim if isinstance(dim, int) else self._axis_names.get(dim) for dim in value.shape]
        return {"kind": kind, "name": name, "dtype": value.dtype.name, "shape": shape}

    def _add(self, label: str, column: _Column, kind: type) -> str:
        name = unique(label, self._taken)
        self.values[name], self.kinds[name] = column.value, kind
        column.names.append(name)
        return name

    def _lay_out(self, form: Form, row: _Row, label: str, depth: int) -> Spec:
        """`depth` counts the lists of run-time length around it. In any, the row is sequences."""
        if isinstance(form, Broken):
            raise refuse(form.poison)
        if isinstance(form, Leaf):
            name = self._add(label, row[0], form.kind)
            if form.kind is PYTHON:
                return {"kind": "scalar", "name": name, "type": PYTHON_TYPES[form.dtype].__name__}
            return self._typed("tensor", name)
        if isinstance(form, Labels):
            name = self._add(label, row[0], PYTHON)
            return {"kind": "label", "name": name, "labels": list(map(str, form.texts))}
        if isinstance(form, Many):
            return self._series(form, row, label, depth)
        if isinstance(form, Union):
            return self._one_of(form, row, label, depth)
        if isinstance(form, Instance) and CONTENTS in form.keys and not issubclass(form.cls, set):
            return self._lay_out(form.parts[0], row[: len(form.parts[0].slots)], label, depth)
        if isinstance(form, Group) and issubclass(form.cls, tuple):
            items = self._parts(form, range(len(form.parts)), row, label, depth)
            kind: Literal["list", "tuple"] = "list" if form.cls is Items else "tuple"
            whole = TupleSpec(kind=kind, items=list(items.values()))
            # A struct sequence, such as what `torch.max` gives, has only the second.
            fields = getattr(form.cls, "_fields", getattr(form.cls, "__match_args__", ()))
            if fields and len(fields) == len(items):
                whole["fields"] = list(fields)
            return whole
        if isinstance(form, Instance | Group) and (_is_nested(form) or form.cls is Entries):
            items = self._parts(form, form.keys, row, label, depth)
            if items or self._in_holder or not _is_nested(form):
                return {"kind": "dict", "items": [(_key(key), item) for key, item in items.items()]}
        if isinstance(form, Fixed) and type(form.value) is np.str_:
            return {"kind": "constant", "value": str(form.value)}
        if isinstance(form, Fixed) and (spec := constant_spec(form.value))["kind"] == "constant":
            return spec
        if isinstance(form, Group) and form.cls is Text:
            if not _is_text(form):
                raise Unsupported(
                    "a string made of run-time values cannot be a result",
                    "Return a label from a list, labels that are joined, or the values themselves.",
                )
            separator, parts = form.parts[2].children
            own = self._lay_out(parts, row[len(form.parts[0].slots) :], label, depth)
            return {"kind": "joined", "separator": str(_value_of(separator)), "parts": own}
        raise Unsupported(f"the result holds {form}, which a graph cannot return", _RETURN_PLAINLY)

    def _parts(
        self, form: Form, keys: Sequence[Hashable], row: _Row, label: str, depth: int
    ) -> dict[Hashable, Spec]:
        specs, start, outer = {}, 0, (self._in_holder, self._in_list)
        self._in_holder |= _is_nested(form) and holders.has_tensors(form)
        self._in_list |= isinstance(form, Group) and form.cls is Items
        for key, part in zip(keys, form.children):
            own, start = row[start : start + len(part.slots)], start + len(part.slots)
            if not _is_nested(form) or self._is_returned(part, form, depth):
                specs[key] = self._lay_out(part, own, f"{label}_{key}", depth)
        self._in_holder, self._in_list = outer
        return specs

    def _is_returned(self, attribute: Form, owner: Form, depth: int) -> bool:
        """An object with arrays may be a distribution or a cache, whose settings are no result."""
        if any(leaf.kind is not PYTHON for leaf in _leaves(attribute)):
            return True
        if self._in_holder and not depth:
            return isinstance(attribute, Broken) or holders.is_simple(attribute)
        if not _holds_arrays(owner):
            return not (isinstance(attribute, Fixed) and callable(attribute.value))
        is_record = self._in_list or depth > 0
        return isinstance(attribute, Broken) or (is_record and _is_data(attribute))

    def _series(self, form: Many, row: _Row, label: str, depth: int) -> Spec:
        leaf = _as_leaf(form.element)
        if leaf is not None and leaf.kind is PYTHON and form.cls is Items:
            column = row[-2]
            if not depth:
                column = _Column(TensorList(column.value, Tensor(row[-1].value)).as_vector().value)
            name = self._add(label, column, PYTHON)
            return {"kind": "numbers", "name": name, "type": PYTHON_TYPES[leaf.dtype].__name__}
        if leaf is not None and form.cls is Items and not depth:
            return self._typed("sequence", self._add(label, row[-2], leaf.kind))
        element, width = form.element, len(form.element.slots)
        if element is forms.NOTHING:  # the list is empty on every run
            element = Group(tuple, (Fixed(None),) * 2)
        item = self._lay_out(element, row[:width], label, depth + 1)
        spec = EachSpec(kind="each", container=_CONTAINERS[form.cls], item=item)
        if not any(leaves(item)):
            name = self._add(f"{label}_count", row[-1], PYTHON)
            spec["count"] = {"kind": "scalar", "name": name, "type": "int"}
        ragged = [column for column, slot in zip(row, element.slots) if slot.is_ragged]
        for column, shapes in zip(ragged, row[width:]):
            for name in column.names:
                sizes = shapes.names or [self._add(f"{name}_shapes", shapes, np.ndarray)]
                spec.setdefault("flattened", []).append({"name": name, "shapes": sizes[0]})
        return spec

    def _one_of(self, union: Union, row: _Row, label: str, depth: int) -> Spec:
        groups: dict[int | Form, list[int]] = {}  # options that differ only in class look the same
        for i, option in enumerate(union.options):
            groups.setdefault(union.offsets[i] if isinstance(option, Leaf) else option, []).append(
                i
            )
        flags = [column.value for column in row[: len(union.options) - 1]]
        usual = None if depth else _usual_option(flags, self._usually_true)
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
            spec = self._lay_out(option, own, f"{label}_or" if position else label, depth)
            when = None
            if position < len(ordered) - 1:
                when = unique(f"{label}_is_{position}", self._taken)
                self._flags[when] = _any_flag(flags, group, depth)
                row[0].names.append(when)  # all the flags are laid out alike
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


def _any_flag(flags: Sequence[Value], positions: list[int], depth: int) -> Value:
    """Whether one of some options is the true one. The last option has no flag of its own."""
    has_last = len(flags) in positions
    chosen = [flag for i, flag in enumerate(flags) if (i in positions) != has_last]

    def combined(tensors: list[Tensor]) -> Tensor:
        either = functools.reduce(functools.partial(ops.bitwise, "Or"), tensors)
        return ~either if has_last else either

    if not depth:
        return combined(list(map(Tensor, chosen))).value
    runs = list(map(TensorList.of_value, chosen))
    if depth == 1:
        return combined([each.as_vector() for each in runs]).value
    return TensorList.generate(runs[0].length, lambda i: combined([x.at(i) for x in runs])).value


def _key(key: Hashable) -> Constant:
    spec = constant_spec(key.item() if isinstance(key, np.generic) else key)
    if spec["kind"] != "constant":
        raise Unsupported(f"a returned dict cannot have the key {key!r}", "Use strings or numbers.")
    return spec["value"]


def version_of(spec: Spec) -> int:
    """That of the signature's format which first had all of the spec."""
    parts: list[dict[str, object]] = []
    json.loads(json.dumps(spec), object_hook=parts.append)
    is_new = (
        part.keys() & {"labels", "separator", "flattened", "count"}
        or part.get("container") == "dict"
        for part in parts
    )
    return 2 if any(is_new) else 1


def renamed(spec: Spec, names: dict[str, str]) -> Spec:
    """The spec with other names for its outputs."""

    def rename(part: dict[str, object]) -> dict[str, object]:
        return part | {k: names[str(part[k])] for k in ("name", "when", "shapes") if part.get(k)}

    result: Spec = json.loads(json.dumps(spec), object_hook=rename)
    return result
