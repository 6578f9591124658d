"""The signature: how Python arguments, results and state map to a graph's inputs and outputs.

It is JSON in the model's `metadata_props`; docs/formats.md describes it.
"""

from __future__ import annotations

import base64
import hashlib
import json
import math
import types
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NotRequired, TypedDict, final

from ch2o_runtime.errors import Error
from ch2o_runtime.validation import misfit

import numpy as np

if TYPE_CHECKING:
    import onnxruntime

KEY = "ch2o.signature"
VERSION = 2  # the newest; a graph that needs nothing of it says 1

Constant = None | bool | int | float | str


class TensorSpec(TypedDict):
    kind: Literal["tensor", "sequence"]
    name: str
    dtype: str
    shape: list[int | str | None] | None
    strict: NotRequired[bool]


class NumberSpec(TypedDict):
    kind: Literal["scalar", "numbers"]
    name: str
    type: str
    strict: NotRequired[bool]


class OpaqueSpec(TypedDict):
    """A value of a plain ONNX file, of a type that is passed on unchecked."""

    kind: Literal["opaque"]
    name: str
    type: str


class TupleSpec(TypedDict):
    kind: Literal["tuple", "list"]
    items: list[Spec]
    fields: NotRequired[list[str]]
    strict: NotRequired[bool]


class Holder(TypedDict):
    """The class of an object that may be passed for a dict, and its attributes' fingerprints."""

    type: str
    others: list[tuple[str, str]]


class DictSpec(TypedDict):
    kind: Literal["dict"]
    items: list[tuple[Constant, Spec]]
    any_order: NotRequired[bool]
    object: NotRequired[Holder]


class LabelSpec(TypedDict):
    kind: Literal["label"]
    name: str
    labels: list[str]


class JoinedSpec(TypedDict):
    kind: Literal["joined"]
    separator: str
    parts: Spec


class Flattened(TypedDict):
    """An output that has, for each item, the elements of a list of arrays as one vector."""

    name: str
    shapes: str


class EachSpec(TypedDict):
    kind: Literal["each"]
    container: Literal["list", "tuple", "dict"]
    item: Spec
    flattened: NotRequired[list[Flattened]]
    count: NotRequired[NumberSpec]  # if the item has no outputs of its own


class Option(TypedDict):
    when: str | None
    spec: Spec


class OneOfSpec(TypedDict):
    kind: Literal["one_of"]
    options: list[Option]


class ConstantSpec(TypedDict):
    kind: Literal["constant"]
    value: Constant


class ObjectSpec(TypedDict):
    kind: Literal["object"]
    fingerprint: str


TextSpec = LabelSpec | JoinedSpec
LeafSpec = TensorSpec | NumberSpec | OpaqueSpec
Spec = LeafSpec | TupleSpec | DictSpec | EachSpec | OneOfSpec | TextSpec | ConstantSpec | ObjectSpec


@final
class EncodedArray(TypedDict):
    dtype: str
    shape: list[int]
    base64: str


@final
class ExternalArray(TypedDict):
    """An initializer that no node reads. Saving the model says where its bytes lie."""

    dtype: str
    shape: list[int]
    initializer: str
    location: NotRequired[str]
    offset: NotRequired[int]


Stored = EncodedArray | ExternalArray


class Parameter(TypedDict):
    name: str
    keyword_only: bool
    spec: Spec
    default: NotRequired[
        dict[str, Stored | list[Stored]] | None
    ]  # None if the graph cannot take it


class StateEntry(TypedDict):
    name: str
    input: str
    output: str
    initial: Stored | list[Stored]


class Pin(TypedDict):
    input: str
    what: Literal["axis", "length", "value"]
    axis: NotRequired[int]
    value: float | list[float]
    source: str


class Minimum(TypedDict):
    input: str
    axis: int
    value: int
    source: str


class ListEntry(TensorSpec):
    """A list that enters or leaves a portable graph as two tensors: `name`, and `sizes`."""

    sizes: str
    form: Literal["lengths", "shapes"]


class Compilation(TypedDict):
    """The options from which `ch2o.verify` makes a quantised graph's float one again."""

    dynamic_axes: dict[str, list[tuple[int, str | None]]]
    fixed: list[str]
    input_names: list[str] | None
    opset: int
    optimize: bool
    target: str


class Signature(TypedDict):
    version: int
    parameters: list[Parameter]
    result: Spec
    state: list[StateEntry]
    pins: list[Pin]
    minimums: NotRequired[list[Minimum]]
    guard: str | None
    random: bool
    lists: NotRequired[list[ListEntry]]
    failures: NotRequired[list[str]]  # the message for each value of the guard from 1 on
    quantize: NotRequired[str]
    options: NotRequired[Compilation]


_ONNX_DTYPES = {"float": "float32", "double": "float64"}


def parse(text: str) -> Signature:
    try:
        signature: Signature = json.loads(text)
        version = int(signature["version"])
    except (ValueError, KeyError, TypeError, OverflowError) as error:
        raise Error(f"the model's signature is corrupt: {error!r}") from None
    if version > VERSION:
        raise Error(
            f"the model has format version {version}, and this ch2o_runtime reads up to "
            f"version {VERSION}: upgrade it"
        )
    if (path := misfit(signature, Signature)) is not None:
        raise Error(f"the model's signature is corrupt: {path} is missing or malformed")
    return signature


def of_session(session: onnxruntime.InferenceSession) -> Signature:
    """The model's own signature or, for a plain ONNX file, one made of its inputs and outputs."""
    if (text := session.get_modelmeta().custom_metadata_map.get(KEY)) is not None:
        return parse(text)
    results: list[Spec] = [plain_spec(output) for output in session.get_outputs()]
    return {
        "version": 1,
        "parameters": [
            {"name": value.name, "keyword_only": False, "spec": plain_spec(value)}
            for value in session.get_inputs()
        ],
        "result": results[0] if len(results) == 1 else {"kind": "tuple", "items": results},
        "state": [],
        "pins": [],
        "guard": None,
        "random": False,
    }


def plain_spec(value: onnxruntime.NodeArg) -> TensorSpec | OpaqueSpec:
    """The spec of an input or output, as onnxruntime describes it."""
    *wrappers, element = value.type.rstrip(")").split("(")
    dtype = _ONNX_DTYPES.get(element, element)
    if wrappers not in (["tensor"], ["seq", "tensor"]) or dtype not in np.sctypeDict:
        return {"kind": "opaque", "name": value.name, "type": value.type}
    # onnxruntime gives an unknown rank as [], and other exporters reuse axis names loosely.
    shape: list[int | str | None] = [n if isinstance(n, int) else None for n in value.shape]
    kind: Literal["tensor", "sequence"] = "sequence" if "seq" in wrappers else "tensor"
    return {"kind": kind, "name": value.name, "dtype": dtype, "shape": shape or None}


def leaves(spec: Spec) -> Iterator[LeafSpec]:
    """The parts of a spec that are inputs or outputs of the graph, in order."""
    match spec["kind"]:
        case "tuple" | "list":
            for item in spec["items"]:
                yield from leaves(item)
        case "dict":
            for _, item in spec["items"]:
                yield from leaves(item)
        case "each":
            yield from leaves(spec.get("count", spec["item"]))
            for entry in spec.get("flattened", ()):
                yield {"kind": "tensor", "name": entry["shapes"], "dtype": "int64", "shape": None}
        case "joined":
            yield from leaves(spec["parts"])
        case "label":
            yield {"kind": "scalar", "name": spec["name"], "type": "int"}
        case "one_of":
            for option in spec["options"]:
                if option["when"] is not None:
                    yield {"kind": "scalar", "name": option["when"], "type": "bool"}
                yield from leaves(option["spec"])
        case "constant" | "object":
            pass
        case _:
            yield spec


def describe(spec: Spec) -> str:
    """A spec for people to read, such as `(float32[batch, 10], int)`."""
    match spec["kind"]:
        case "tensor" | "sequence":
            sizes = ["..."] if spec["shape"] is None else spec["shape"]
            array = f"{spec['dtype']}[{', '.join('?' if n is None else str(n) for n in sizes)}]"
            return array if spec["kind"] == "tensor" else f"list of {array}"
        case "numbers":
            return f"list of {spec['type']}"
        case "each":
            return f"{spec['container']} of {describe(spec['item'])}"
        case "tuple":
            comma = "," if len(spec["items"]) == 1 else ""
            return f"({', '.join(map(describe, spec['items']))}{comma})"
        case "list":
            return f"[{', '.join(map(describe, spec['items']))}]"
        case "dict":
            return f"{{{', '.join(f'{key!r}: {describe(item)}' for key, item in spec['items'])}}}"
        case "one_of":
            return " or ".join(describe(option["spec"]) for option in spec["options"])
        case "joined":
            return "str"
        case "label":
            return f"one of {len(spec['labels'])} strings"
        case "constant":
            return repr(spec["value"])
        case "object":
            return "a constant object"
    return spec["type"]


def encode(value: np.ndarray | list[np.ndarray]) -> Stored | list[Stored]:
    return list(map(encode_array, value)) if isinstance(value, list) else encode_array(value)


def encode_array(array: np.ndarray) -> Stored:
    array = np.asarray(array)
    data = base64.b64encode(array.astype(array.dtype.newbyteorder("<")).tobytes()).decode()
    return EncodedArray(dtype=array.dtype.name, shape=list(array.shape), base64=data)


def decode(stored: Stored | list[Stored], file: Path | None) -> np.ndarray | list[np.ndarray]:
    """The arrays are read-only. `file` is the model's, beside which external data lies."""
    if isinstance(stored, list):
        return [_decode_array(each, file) for each in stored]
    return _decode_array(stored, file)


def _decode_array(stored: Stored, file: Path | None) -> np.ndarray:
    dtype = np.dtype(stored["dtype"])
    if "base64" in stored:
        data = base64.b64decode(stored["base64"])
    elif file is None or "location" not in stored:
        raise Error("the model's first state is external data: ch2o.save it, and load the file")
    else:
        try:  # `with_name` takes no other folder
            with file.with_name(stored["location"]).open("rb") as stream:
                stream.seek(stored["offset"])
                data = stream.read(math.prod(stored["shape"]) * dtype.itemsize)
        except OSError as error:
            raise Error(f"cannot read {error.filename}: {error.strerror}") from None
    flat = np.frombuffer(data, dtype.newbyteorder("<"))
    return flat.astype(dtype, copy=False).reshape(stored["shape"])


def fingerprint(value: object) -> str:
    """A digest of an object's contents that is the same in every process."""
    seen: dict[int, tuple[object, str]] = {}  # holding each object keeps its id taken

    def digest(item: object) -> str:
        if id(item) not in seen:
            seen[id(item)] = item, "cycle"
            label, parts = _contents(item)
            digests = [digest(part) for part in parts]
            if isinstance(item, set | frozenset):
                digests.sort()
            text = repr((type(item).__qualname__, label, digests))
            seen[id(item)] = item, hashlib.sha256(text.encode()).hexdigest()[:32]
        return seen[id(item)][1]

    return digest(value)


def _contents(item: object) -> tuple[str, list[object]]:
    """What tells an object from others of its type: a label, and the objects that it holds."""
    if item is None or type(item) in (bool, int, float, complex, str, bytes):
        return repr(item), []
    if isinstance(item, np.ndarray | np.generic) and not item.dtype.hasobject:
        return f"{item.dtype}{item.shape}{hashlib.sha256(item.tobytes()).hexdigest()}", []
    if isinstance(item, Iterable) and type(item) in (list, tuple, set, frozenset):
        return "", list(item)
    if type(item) is dict:
        return "", list(item.items())
    if isinstance(item, types.ModuleType | np.ufunc):
        return item.__name__, []
    if isinstance(item, types.CodeType):
        return item.co_code.hex(), [item.co_names, item.co_consts]
    if isinstance(item, types.FunctionType) and "<" in item.__qualname__:
        # Lambdas and closures share their names with others that differ.
        cells = [cell.cell_contents for cell in item.__closure__ or () if cell != types.CellType()]
        return "", [item.__code__, item.__defaults__, item.__kwdefaults__, cells]
    if isinstance(item, type | types.FunctionType):
        return f"{item.__module__}.{item.__qualname__}", []
    try:
        reduced = item.__reduce_ex__(4)
    except Exception:  # a lock, a file or the like, which cannot be copied
        return "", [getattr(item, "__dict__", None)]
    if isinstance(reduced, str):
        return f"{getattr(item, '__module__', '')}.{reduced}", []
    return "", [list(part) if isinstance(part, Iterator) else part for part in reduced]
