"""ONNX's test case layout: `model.onnx` and `test_data_set_N/{input,output}_N.pb`.

Ours also have `must_fail_N/input_N.pb`, for the calls on which Python raises.
"""

from __future__ import annotations

import dataclasses
import json
import math
import re
import typing
from collections.abc import Sequence
from pathlib import Path

from ch2o.backend import saving
from ch2o.testing.comparison import DEFAULT_TOLERANCE
from ch2o.testing.stepping import GraphValue
from ch2o_runtime.validation import misfit

import onnx
from onnx import numpy_helper

MODEL = "model.onnx"
SETTINGS = "ch2o_check.json"
DATA_SET, MUST_FAIL = "test_data_set", "must_fail"  # the kinds of numbered folder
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


def data_set_folders(folder: Path, kind: str = DATA_SET) -> list[Path]:
    """Those that have lost their files too. One with only other files is the user's own."""
    holders = {path.parent for path in folder.glob(f"{kind}_*/*.pb")}
    holders |= {path for path in folder.glob(f"{kind}_*/") if not any(path.glob("[!.]*"))}
    numbered = [(re.fullmatch(rf"{kind}_(\d+)", path.name), path) for path in holders]
    return [path for _, path in sorted((int(match[1]), p) for match, p in numbered if match)]


def write_case(
    folder: Path,
    model: onnx.ModelProto,
    data_sets: Sequence[DataSet],
    settings: Settings,
    failing: Sequence[dict[str, GraphValue]] = (),
) -> None:
    """Write everything aside, then move it into place. Files of other names are left alone."""
    with saving.staging(folder / MODEL) as staged:
        saving.write_model(model, staged / MODEL)
        files = {Path(SETTINGS)}
        (staged / SETTINGS).write_text(json.dumps(dataclasses.asdict(settings)) + "\n", "utf-8")
        subfolders = {Path(f"{DATA_SET}_{i}"): data for i, data in enumerate(data_sets)}
        subfolders |= {Path(f"{MUST_FAIL}_{i}"): DataSet(x, {}) for i, x in enumerate(failing)}
        for subfolder, data in subfolders.items():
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
    for subfolder in data_set_folders(folder) + data_set_folders(folder, MUST_FAIL):
        for path in list(subfolder.iterdir()):
            if _DATA_FILE.fullmatch(path.name) and path.relative_to(folder) not in files:
                path.unlink()
        if not any(subfolder.iterdir()):
            subfolder.rmdir()


def _encode(name: str, value: GraphValue) -> onnx.SequenceProto | onnx.TensorProto:
    if isinstance(value, list):
        return numpy_helper.from_list(value, name, onnx.SequenceProto.TENSOR)
    return numpy_helper.from_array(value, name)


def read_values(folder: Path, role: str, graph: onnx.GraphProto) -> dict[str, GraphValue]:
    """The inputs or outputs of a data set. Other exporters list the weights as inputs too."""
    stored = {tensor.name for tensor in graph.initializer}
    declared = (
        graph.output if role == "output" else [x for x in graph.input if x.name not in stored]
    )
    if (extra := folder / f"{role}_{len(declared)}.pb").exists():
        raise ValueError(f"{extra.name} is one more {role} than the model has")
    values = {}
    for i, value in enumerate(declared):
        path = folder / f"{role}_{i}.pb"
        if not path.exists():
            raise ValueError(f"{path.name} is missing")
        try:
            values[value.name] = _decode(path.read_bytes(), value.type.HasField("sequence_type"))
        except Exception as error:  # protobuf, onnx and NumPy each have their own
            raise ValueError(f"{path.name} is truncated or corrupt: {error}") from None
    return values


def _decode(data: bytes, is_sequence: bool) -> GraphValue:
    if is_sequence:
        return numpy_helper.to_list(onnx.SequenceProto.FromString(data))
    return numpy_helper.to_array(onnx.TensorProto.FromString(data))
