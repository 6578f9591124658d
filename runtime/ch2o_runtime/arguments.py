"""Checks a call's arguments against the signature, and turns them into the graph's inputs.

Each spec becomes a closure once, at load time, to keep a call cheap.
"""

from __future__ import annotations

import collections
import reprlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

from ch2o_runtime.errors import Error
from ch2o_runtime.signature import (
    ConstantSpec,
    DictSpec,
    Holder,
    LeafSpec,
    NumberSpec,
    ObjectSpec,
    Pin,
    Signature,
    Spec,
    TensorSpec,
    TupleSpec,
    decode,
    describe,
    fingerprint,
    leaves,
)

import numpy as np

PyValue: TypeAlias = Any  # one of the caller's own objects
Feed = dict[str, PyValue]
_Feeder = Callable[[PyValue, Feed], None]
_Converter = Callable[[PyValue], PyValue]

SCALAR_TYPES: dict[str, tuple[type, type]] = {
    "int": (int, np.int64),
    "float": (float, np.float64),
    "bool": (bool, np.bool_),
}
_DLPACK_CPU = 1
_INT_LIMIT = 2**62  # leaves the graph room to notice an overflow


class Binder:
    """Maps calls to feeds, for one signature."""

    def __init__(self, signature: Signature) -> None:
        parameters = signature["parameters"]
        self._pins: dict[str, list[Pin]] = collections.defaultdict(list)
        for pin in signature["pins"]:
            self._pins[pin["input"]].append(pin)
        self._minimums = signature.get("minimums", [])
        self._axes: dict[str, list[tuple[str, int, str]]] = collections.defaultdict(list)
        self.feeders = {p["name"]: self._feeder(p["spec"], p["name"]) for p in parameters}
        self.required = [p["name"] for p in parameters if any(leaves(p["spec"]))]
        self._defaults = {
            p["name"]: {name: decode(value, None) for name, value in default.items()}
            for p in parameters
            if (default := p.get("default"))
        }
        self._unfit_defaults = [p["name"] for p in parameters if p.get("default", {}) is None]
        self._positional = [p["name"] for p in parameters if not p["keyword_only"]]
        self._in_order = [self.feeders[name] for name in self._positional]
        self._complete_counts = {
            count
            for count in range(len(self._positional) + 1)
            if set(self.required) <= set(self._positional[:count])
        }
        specs = {leaf["name"]: leaf for p in parameters for leaf in leaves(p["spec"])}
        for least in self._minimums:
            spec = specs[least["input"]]
            if spec["kind"] != "tensor" or least["axis"] not in range(len(spec["shape"] or ())):
                raise ValueError(f"{least['input']} has no axis {least['axis']}")
        self._shared_axes = [(name, uses) for name, uses in self._axes.items() if len(uses) > 1]

    def bind(self, args: Sequence[PyValue], kwargs: Mapping[str, PyValue]) -> Feed:
        feed: Feed = {}
        if not kwargs and len(args) in self._complete_counts:
            for feeder, value in zip(self._in_order, args):
                feeder(value, feed)
        else:
            for default in self._defaults.values():
                feed.update(default)
            for name, value in self.by_name(args, kwargs).items():
                self.feeders[name](value, feed)
        # onnxruntime trusts equal axis names without checking them.
        for name, ((first, first_axis, first_label), *others) in self._shared_axes:
            size = feed[first].shape[first_axis]
            for other, axis, label in others:
                if feed[other].shape[axis] != size:
                    raise Error(
                        f"axis {axis} of `{label}` has size {feed[other].shape[axis]} and axis "
                        f"{first_axis} of `{first_label}` has size {size}, but both are `{name}`"
                    )
        for least in self._minimums:
            if (size := feed[least["input"]].shape[least["axis"]]) < least["value"]:
                raise Error(
                    f"axis {least['axis']} of `{least['input']}` must have size {least['value']} "
                    f"or more (needed by {least['source']}), not {size}"
                )
        return feed

    def by_name(self, args: Sequence[PyValue], kwargs: Mapping[str, PyValue]) -> dict[str, PyValue]:
        if len(args) > len(self._positional):
            raise Error(
                f"the model takes {len(self._positional)} positional argument(s) "
                f"({', '.join(self._positional)}), but got {len(args)}"
            )
        values = dict(zip(self._positional, args))
        for name, value in kwargs.items():
            if name not in self.feeders:
                raise Error(f"unknown argument `{name}`: the model takes {', '.join(self.feeders)}")
            if name in values:
                raise Error(f"argument `{name}` is given twice")
            values[name] = value
        if missing := [n for n in self.required if n not in values and n not in self._defaults]:
            notes = dict.fromkeys(self._unfit_defaults, " (the graph cannot take its default)")
            listed = ", ".join(f"`{name}`{notes.get(name, '')}" for name in missing)
            raise Error(f"missing argument {listed}")
        return values

    def _feeder(self, spec: Spec, label: str) -> _Feeder:
        match spec["kind"]:
            case "tuple" | "list":
                return self._tuple_feeder(spec, label)
            case "dict":
                return self._dict_feeder(spec, label)
            case "constant" | "object":
                return _constant_feeder(spec, label)
            case "each" | "one_of" | "label" | "joined":
                raise ValueError(f"an argument cannot be of the kind {spec['kind']!r}")

        name = spec["name"]
        convert = converter(spec, f"argument `{label}`", self._pins[name])
        if spec["kind"] == "tensor":
            for axis, size in enumerate(spec["shape"] or ()):
                if isinstance(size, str):
                    self._axes[size].append((name, axis, label))

        def feed_leaf(value: PyValue, feed: Feed) -> None:
            feed[name] = convert(value)

        return feed_leaf

    def _tuple_feeder(self, spec: TupleSpec, label: str) -> _Feeder:
        items = [self._feeder(item, f"{label}[{i}]") for i, item in enumerate(spec["items"])]
        why = _why([pin for pin in self._pins[label] if pin["what"] == "length"])

        def feed_tuple(value: PyValue, feed: Feed) -> None:
            if not isinstance(value, list | tuple) or len(value) != len(items):
                wanted = f"a {spec['kind']} of {len(items)}"
                raise Error(f"argument `{label}` must be {wanted}{why}, not {_brief(value)}")
            if spec.get("strict"):
                _expect_container(spec, f"argument `{label}`", value)
            for feeder, item in zip(items, value):
                feeder(item, feed)

        return feed_tuple

    def _dict_feeder(self, spec: DictSpec, label: str) -> _Feeder:
        items = {key: self._feeder(item, f"{label}[{key!r}]") for key, item in spec["items"]}
        keys, any_order = list(items), spec.get("any_order", False)

        def feed_dict(value: PyValue, feed: Feed) -> None:
            if "object" in spec and type(value) is not dict:
                value = _data_of(value, spec["object"], label)
            if not isinstance(value, Mapping) or value.keys() != items.keys():
                raise Error(f"argument `{label}` must have the keys {keys}, not be {_brief(value)}")
            if not any_order and list(value) != keys:
                raise Error(f"argument `{label}` must have its keys in the order {keys}")
            for key, feeder in items.items():
                feeder(value[key], feed)

        return feed_dict


def _data_of(value: PyValue, holder: Holder, label: str) -> dict[str, PyValue]:
    """An object's attributes, but for those that were compiled in."""
    if type(value).__qualname__ != holder["type"]:
        raise Error(f"argument `{label}` must be a {holder['type']} or a dict, not {_brief(value)}")
    data = dict(vars(value))
    for name, digest in holder["others"]:
        if name not in data or fingerprint(data.pop(name)) != digest:
            raise Error(f"`{label}.{name}` was compiled in, and differs: compile again")
    return data


def _constant_feeder(spec: ConstantSpec | ObjectSpec, label: str) -> _Feeder:
    def check_constant(value: PyValue, feed: Feed) -> None:
        if spec["kind"] == "object":
            same = fingerprint(value) == spec["fingerprint"]
        else:  # repr tells 1 from 1.0, and finds NaN equal to itself
            same = repr(str(value) if isinstance(value, np.str_) else value) == repr(spec["value"])
        if not same:
            raise Error(
                f"argument `{label}` was compiled in as {describe(spec)}, and {_brief(value)} "
                "differs: leave it out, or compile again"
            )

    return check_constant


def converter(spec: LeafSpec, what: str, pins: Sequence[Pin] = ()) -> _Converter:
    """A function that checks a value for one input of the graph, and gives what to feed it."""
    convert: _Converter
    match spec["kind"]:
        case "tensor":
            convert = _tensor_converter(spec, what, pins)
        case "scalar":
            convert = _scalar_converter(spec, what)
        case "sequence":
            convert = _list_converter(spec, what, _tensor_converter(spec, f"each of {what}", pins))
        case "numbers":
            numbers = _list_converter(spec, what, _scalar_converter(spec, f"each of {what}"))
            dtype = SCALAR_TYPES[spec["type"]][1]
            convert = lambda value: np.array(numbers(value), dtype)  # noqa: E731
        case "opaque":
            convert = lambda value: value  # noqa: E731
        case kind:
            raise ValueError(f"unknown kind {kind!r}")
    for pin in pins:
        if pin["what"] != "axis":
            convert = _pinned(convert, pin, what)
    return convert


def _tensor_converter(spec: TensorSpec, what: str, pins: Sequence[Pin]) -> _Converter:
    dtype, shape = np.dtype(spec["dtype"]), spec["shape"]
    rank = None if shape is None else len(shape)
    sizes: dict[int, object] = {
        axis: size for axis, size in enumerate(shape or ()) if isinstance(size, int)
    }
    sizes |= {pin["axis"]: pin["value"] for pin in pins if pin["what"] == "axis"}
    fixed = tuple(sizes.items())
    wanted = describe({**spec, "kind": "tensor"})

    def convert(value: object) -> np.ndarray:
        if type(value) is not np.ndarray:
            array = _array_in(value, what)
            # Masked arrays and matrices compute differently from the arrays that they wrap.
            if not isinstance(array, np.ndarray | np.generic) or _is_special_array(array):
                raise Error(f"{what} must be an array {wanted}, not {_brief(value)}")
            value = np.asarray(array)
        if value.dtype != dtype:
            raise Error(f"{what} must have dtype {dtype}, not {value.dtype}")
        actual = value.shape
        if len(actual) != rank and rank is not None:
            raise Error(f"{what} must have rank {rank}, as {wanted} has, not shape {actual}")
        for axis, size in fixed:
            if actual[axis] != size:
                why = _why([pin for pin in pins if pin.get("axis") == axis])
                raise Error(f"axis {axis} of {what} must have size {size}{why}, not {actual[axis]}")
        return value

    return convert


def _array_in(value: PyValue, what: str) -> PyValue:
    """What a tensor holds. Its framework is not imported: the protocols say enough."""
    if isinstance(value, np.ndarray) or not hasattr(value, "__dlpack_device__"):
        return getattr(value, "array", value)
    try:
        if value.__dlpack_device__()[0] != _DLPACK_CPU:
            raise ValueError("it is not on the CPU")
        # One that records gradients gives no array.
        return np.asarray(value.detach() if hasattr(value, "detach") else value)
    except (TypeError, ValueError, RuntimeError) as error:
        raise Error(f"{what} is a {type(value).__name__} that gives no array: {error}") from None


def _is_special_array(array: PyValue) -> bool:
    return isinstance(array, np.matrix) or hasattr(array, "mask")


def _scalar_converter(spec: NumberSpec, what: str) -> _Converter:
    python_type, dtype = SCALAR_TYPES[spec["type"]]

    def convert(value: PyValue) -> np.ndarray:
        # Python's answer depends on the exact type: 7 // 2 is not 7.0 // 2.
        if type(value) is not python_type:
            raise Error(
                f"{what} must be a Python {spec['type']}, as it was when compiled, "
                f"not {_brief(value)}"
            )
        if type(value) is int and not -_INT_LIMIT < value < _INT_LIMIT:
            raise Error(f"{what} is too large: its magnitude must be below 2**62")
        return np.array(value, dtype)

    return convert


def _list_converter(spec: TensorSpec | NumberSpec, what: str, convert: _Converter) -> _Converter:
    def convert_list(value: PyValue) -> list[np.ndarray]:
        if not isinstance(value, list | tuple):
            raise Error(f"{what} must be a {describe(spec)}, not {_brief(value)}")
        if spec.get("strict"):
            _expect_container(spec, what, value)
        return [convert(item) for item in value]

    return convert_list


def _expect_container(spec: TensorSpec | NumberSpec | TupleSpec, what: str, value: PyValue) -> None:
    fields = spec.get("fields") if spec["kind"] == "tuple" else None
    given = list(getattr(value, "_fields", ()))
    if isinstance(value, tuple) != (spec["kind"] == "tuple") or (fields and fields != given):
        wanted = (
            f"named tuple of {fields}" if fields else "tuple" if spec["kind"] == "tuple" else "list"
        )
        actual = f"named tuple of {given}" if given else type(value).__name__
        raise Error(f"{what} must be a {wanted}, since the model would treat a {actual} otherwise")


def _pinned(convert: _Converter, pin: Pin, what: str) -> _Converter:
    def convert_pinned(value: PyValue) -> PyValue:
        converted = convert(value)
        actual = len(converted) if pin["what"] == "length" else converted.tolist()
        if repr(actual) != repr(pin["value"]):
            raise Error(
                f"{what} must have the {pin['what']} {pin['value']}{_why([pin])}, not {actual}"
            )
        return converted

    return convert_pinned


def _why(pins: Sequence[Pin]) -> str:
    if not pins:
        return ""
    source = pins[0]["source"]
    return " (pinned on request)" if source == "requested" else f" (pinned by {source})"


def _brief(value: PyValue) -> str:
    if isinstance(value, np.ndarray):
        return f"{type(value).__name__} {value.dtype}{list(value.shape)}"
    if isinstance(value, list | tuple):
        return f"a {type(value).__name__} of {len(value)}"
    if isinstance(value, Mapping):
        return f"a dict with the keys {list(value)}"
    return f"{type(value).__name__} {reprlib.repr(value)}"
