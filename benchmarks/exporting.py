"""Makes ONNX files with ch2o or onnx-chainer. The latter runs this under its own Python 3.7.

exporting.py cost TOOL            seconds and extra memory for ResNet-50, as JSON
exporting.py all FOLDER WORD      onnx-chainer's graph of each workload that it can export
"""

from __future__ import annotations

import json
import resource
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any


def exporter(tool: str) -> Callable[[Any, tuple, Path], object]:
    """A function that writes a model's file."""
    if tool == "onnx-chainer":
        import onnx_chainer

        return lambda model, args, path: onnx_chainer.export(model, args, str(path))
    import ch2o

    def export(model: Any, args: tuple, path: Path) -> None:
        proto = ch2o.compile_model(model, list(args))
        if tool == "ch2o":
            ch2o.save(proto, path)
        else:
            path.write_bytes(proto.SerializeToString())

    return export


def workload(name: str) -> tuple[Any, tuple]:
    import numpy as np
    from workloads import WORKLOADS

    np.random.seed(0)
    return WORKLOADS[name](np.random.default_rng(0))


def peak_bytes() -> int:
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit


def cost(tool: str) -> dict[str, float]:
    export = exporter(tool)
    import chainer.links as L
    import numpy as np

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.onnx")
        export(L.Linear(2, 2), (np.zeros((1, 2), np.float32),), path)  # does the tool's imports
        model, args = workload("resnet50")
        weights = sum(parameter.array.nbytes for parameter in model.params())
        before, start = peak_bytes(), time.process_time()
        export(model, args, path)
        return {"seconds": time.process_time() - start, "memory": (peak_bytes() - before) / weights}


def export_all(folder: str, word: str) -> dict[str, str]:
    """Gives why each of the others could not be exported."""
    from workloads import WORKLOADS

    export, failures = exporter("onnx-chainer"), {}
    for name in (name for name in WORKLOADS if word in name):
        try:
            export(*workload(name), Path(folder, f"{name}.onnx"))
        except Exception as error:
            failures[name] = f"{type(error).__name__}: {error}".splitlines()[0]
    return failures


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    command: Callable[..., Any] = cost if sys.argv[1] == "cost" else export_all
    print(json.dumps(command(*sys.argv[2:])))
