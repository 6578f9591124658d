"""The runtimes other than onnxruntime on which test cases can be replayed.

To add one, write a function that loads a file, and give it a row in `OTHER_RUNTIMES`. It runs in a
process of its own, so a crash or an endless loop costs only the case that caused it.
"""

from __future__ import annotations

import importlib.util
import multiprocessing
import re
import sys
from collections.abc import Callable, Mapping
from multiprocessing.connection import Connection
from pathlib import Path
from typing import NamedTuple

from ch2o.testing.stepping import GraphValue
from ch2o_runtime import Error

import numpy as np

Run = Callable[[Mapping[str, GraphValue]], list[GraphValue]]  # gives all the outputs, in order

_MOST_CHARACTERS = 400  # of a runtime's error, whose end names the cause


def _openvino(path: Path) -> Run:
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]  # so importing it fails
    import openvino

    # On some processors, its default is to compute float32 in 16 bits.
    compiled = openvino.Core().compile_model(path, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})

    def run(feed: Mapping[str, GraphValue]) -> list[GraphValue]:
        inputs = [next(feed[n] for n in feed if n in port.names) for port in compiled.inputs]
        outputs = compiled.create_infer_request().infer(list(map(np.array, inputs)))
        return [np.array(outputs[port]) for port in compiled.outputs]

    return run


class Runtime(NamedTuple):
    load: Callable[[Path], Run]
    install: str


OTHER_RUNTIMES = {  # by the name of the module
    "openvino": Runtime(_openvino, "`pip install --no-deps openvino` leaves its telemetry out"),
}


class Stopped(Error):
    """The runtime crashed, or ran out of time. No call should fail in that way."""


class Worker:
    """A process that holds one model at a time in another runtime. Close it after use."""

    def __init__(self, runtime: str) -> None:
        if importlib.util.find_spec(runtime) is None:
            raise Error(f"{runtime} is not installed: {OTHER_RUNTIMES[runtime].install}")
        self.runtime = runtime
        self._running: tuple[multiprocessing.process.BaseProcess, Connection] | None = None

    def load(self, path: Path, timeout: float) -> Run:
        """`timeout` limits each run. After a run has been `Stopped`, the next loads it again."""

        def run(feed: Mapping[str, GraphValue]) -> list[GraphValue]:
            if self._running is None:
                self._ask(path, None)
            return self._ask(feed, timeout)

        self._ask(path, None)
        return run

    def close(self) -> None:
        if self._running is not None:
            (process, connection), self._running = self._running, None
            process.kill()
            process.join()
            connection.close()

    def _ask(self, request: object, timeout: float | None) -> list[GraphValue]:
        if self._running is None:
            context = multiprocessing.get_context("spawn")
            ours, theirs = context.Pipe()
            process = context.Process(target=_serve, args=(self.runtime, theirs), daemon=True)
            process.start()
            theirs.close()
            self._running = process, ours
        connection = self._running[1]
        try:
            connection.send(request)
            answer: list[GraphValue] | str | None = (
                connection.recv() if connection.poll(timeout) else None
            )
        except (EOFError, OSError):
            self.close()
            raise Stopped(f"{self.runtime} crashed") from None
        if answer is None:
            self.close()
            raise Stopped(f"{self.runtime} was stopped at its time limit of {timeout:g} s")
        if isinstance(answer, str):
            raise Error(f"{self.runtime} failed: {answer}")
        return answer


def _serve(runtime: str, connection: Connection) -> None:
    """Load each path that arrives, and run each feed. A failure is answered with its text."""
    while True:
        request = connection.recv()
        try:
            if isinstance(request, Path):
                run, outputs = OTHER_RUNTIMES[runtime].load(request), []
            else:
                outputs = run(request)
        except Exception as error:  # each runtime has its own
            text = re.sub(r"\s+", " ", str(error) or repr(error)).strip()
            connection.send("..." * (len(text) > _MOST_CHARACTERS) + text[-_MOST_CHARACTERS:])
        else:
            connection.send(outputs)
