"""ONNX's test case layout: `model.onnx` and `test_data_set_N/{input,output}_N.pb`."""

from __future__ import annotations

import dataclasses
import json
import math
import re
import typing
from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

from ch2o.backend import saving
from ch2o.testing.comparison import DEFAULT_TOLERANCE
from ch2o.testing.stepping import GraphValue
from ch2o_runtime.validation import misfit

import onnx
from onnx import numpy_helper

MODEL = "model.onnx"
SETTINGS = "ch2o_check.json"
_DATA_SET = re.compile(r"test_data_set_(\d+)")
_DATA_FILE = re.compile(r"(input|output)_\d+\.pb")


@dataclasses.dataclass
class Settings:
    """How a replay is judged. Cases from other tools have the defaults."""

    tolerance: float = DEFAULT_TOLERANCE
    floor: float = 0.0
    random_outputs: list[str] = dataclasses.field(default_factory=list)
    weights_digest: str | None = None  # a changed weight need not show in the stored outputs

    @classmethod
    def read(cls, folder: Path) -> Settings:
        path = folder / SETTINGS
        try:
            settings = cls(**json.loads(path.read_bytes())) if path.exists() else cls()
            for name, hint in typing.get_type_hints(cls).items():
                value = getattr(settings, name)
                if misfit(value, hint) is not None or hint is float and not 0 <= value < math.inf:
                    raise ValueError(f"{name} cannot be {value!r}")
        except (TypeError, ValueError) as error:
            raise ValueError(f"{SETTINGS} is corrupt: {error}") from None
        return settings


@dataclasses.dataclass
class DataSet:
    """Values by name, in the graph's order. A sequence is a list."""

    inputs: dict[str, GraphValue]
    outputs: dict[str, GraphValue]


class Declared(Protocol):
    """An input or an output, as onnxruntime describes it."""

    name: str
    type: str


def data_set_folders(folder: Path) -> list[Path]:
    """Those that have lost their files too. One with only other files is the user's own."""
    holders = {path.parent for path in folder.glob("test_data_set_*/*.pb")}
    holders |= {path for path in folder.glob("test_data_set_*/") if not any(path.glob("[!.]*"))}
    numbered = [(_DATA_SET.fullmatch(path.name), path) for path in holders]
    return [path for _, path in sorted((int(match[1]), p) for match, p in numbered if match)]


def write_case(
    folder: Path, model: onnx.ModelProto, data_sets: Sequence[DataSet], settings: Settings
) -> None:
    """Write everything aside, then move it into place. Files of other names are left alone."""
    with saving.staging(folder / MODEL) as staged:
        saving.write_model(model, staged / MODEL)
        files = {Path(SETTINGS)}
        (staged / SETTINGS).write_text(json.dumps(dataclasses.asdict(settings)) + "\n", "utf-8")
        for number, data in enumerate(data_sets):
            subfolder = Path(f"test_data_set_{number}")
            (staged / subfolder).mkdir()
            for role, values in ("input", data.inputs), ("output", data.outputs):
                for i, (name, value) in enumerate(values.items()):
                    files.add(file := subfolder / f"{role}_{i}.pb")
                    (staged / file).write_bytes(_encode(name, value).SerializeToString())

        for file in files:
            (folder / file).parent.mkdir(exist_ok=True)
        saving.publish_model(staged / MODEL, folder / MODEL)
        for file in files:
            saving.publish(staged / file, folder / file)
    for subfolder in data_set_folders(folder):
        for path in list(subfolder.iterdir()):
            if _DATA_FILE.fullmatch(path.name) and path.relative_to(folder) not in files:
                path.unlink()
        if not any(subfolder.iterdir()):
            subfolder.rmdir()


def _encode(name: str, value: GraphValue) -> onnx.SequenceProto | onnx.TensorProto:
    if isinstance(value, list):
        return numpy_helper.from_list(value, name, onnx.SequenceProto.TENSOR)
    return numpy_helper.from_array(value, name)


def read_values(folder: Path, role: str, declared: Sequence[Declared]) -> dict[str, GraphValue]:
    """The inputs or outputs of a data set, given onnxruntime's descriptions of them."""
    if (extra := folder / f"{role}_{len(declared)}.pb").exists():
        raise ValueError(f"{extra.name} is one more {role} than the model has")
    values = {}
    for i, value in enumerate(declared):
        path = folder / f"{role}_{i}.pb"
        if not path.exists():
            raise ValueError(f"{path.name} is missing")
        try:
            values[value.name] = _decode(path.read_bytes(), value.type.startswith("seq"))
        except Exception as error:  # protobuf, onnx and NumPy each have their own
            raise ValueError(f"{path.name} is truncated or corrupt: {error}") from None
    return values


def _decode(data: bytes, is_sequence: bool) -> GraphValue:
    if is_sequence:
        return numpy_helper.to_list(onnx.SequenceProto.FromString(data))
    return numpy_helper.to_array(onnx.TensorProto.FromString(data))
