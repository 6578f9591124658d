"""Loading a compiled model and calling it."""

from __future__ import annotations

import copy
import os
import secrets
import threading
import warnings
from collections.abc import Mapping, Sequence
from typing import Protocol, runtime_checkable

from ch2o_runtime import results, signature
from ch2o_runtime.arguments import Binder, Feed, PyValue
from ch2o_runtime.errors import Error, explain
from ch2o_runtime.state import StateLayout

import onnxruntime

_ONLY_FATAL = 4  # onnxruntime would also log each failure that it raises
_OLDEST_TRUSTED = 1, 32  # the release of onnxruntime whose faults the compiler works around

if hasattr(os, "register_at_fork"):  # not on Windows
    # onnxruntime takes its seed from the clock once, so forked workers would all draw alike.
    os.register_at_fork(after_in_child=lambda: onnxruntime.set_seed(secrets.randbits(31)))


@runtime_checkable
class _Proto(Protocol):
    """An `onnx.ModelProto`. The runtime does not need the `onnx` package."""

    def SerializeToString(self) -> bytes: ...


_Source = str | os.PathLike[str] | bytes | bytearray | memoryview | _Proto


def _new_run_options() -> onnxruntime.RunOptions:
    options = onnxruntime.RunOptions()
    options.log_severity_level = _ONLY_FATAL
    return options


class Model:
    """A loaded graph, called as the Python code was. Safe to call from several threads."""

    def __init__(self, session: onnxruntime.InferenceSession) -> None:
        self.session = session
        self.signature = signature.of_session(session)
        self._outputs = [output.name for output in session.get_outputs()]
        positions = {name: i for i, name in enumerate(self._outputs)}
        try:
            self._binder = Binder(self.signature)
            self._build = results.builder(self.signature["result"], positions)
            self._layout = StateLayout(self.signature, session.get_inputs(), positions)
            specs = [parameter["spec"] for parameter in self.signature["parameters"]]
            fed = {leaf["name"] for spec in specs for leaf in signature.leaves(spec)}
        except (KeyError, TypeError, ValueError) as error:
            raise Error(f"the model's signature does not fit its graph: {error!r}") from None
        self._unused = fed - {value.name for value in session.get_inputs()}
        self._run_options = _new_run_options()
        self._states = self._layout.initial
        self._lock = threading.Lock()

    @property
    def input_names(self) -> list[str]:
        """The parameters that a call must give, in order. Constants may be left out."""
        return list(self._binder.required)

    def __call__(self, /, *args: PyValue, **kwargs: PyValue) -> PyValue:
        feed = self._bind(args, kwargs)
        if not self._states:
            return self._build(self.run_graph(feed))
        with self._lock:
            feed.update(self._states)
            outputs = self.run_graph(feed)
            self._states = self._layout.after(outputs)
        return self._build(outputs)

    def feed(self, batch: Mapping[str, PyValue]) -> PyValue:
        """Call the model on those fields of `batch` that it has parameters for."""
        return self(**{name: batch[name] for name in self._binder.feeders if name in batch})

    def cancel(self) -> None:
        """End this model's running calls, from another thread: they raise `Error`.

        Its state stays as it was. Later calls work, as do those of other streams.
        """
        running, self._run_options = self._run_options, _new_run_options()
        running.terminate = True

    def get_states(self) -> dict[str, PyValue]:
        """A copy of each state, by name."""
        return self._layout.by_name(self._states)

    def set_states(self, states: Mapping[str, PyValue]) -> None:
        """Replace the given states, and keep the others. A bad one changes nothing."""
        values = self._layout.checked(states)
        with self._lock:
            self._states = self._states | values

    def reset_states(self) -> None:
        """Go back to the state that the model had when it was compiled."""
        with self._lock:
            self._states = self._layout.initial

    def new_stream(self) -> Model:
        """A model with fresh state of its own, which shares this one's session and weights."""
        stream = copy.copy(self)
        stream._states, stream._lock = self._layout.initial, threading.Lock()
        stream._run_options = _new_run_options()
        return stream

    def graph_inputs(self, /, *args: PyValue, **kwargs: PyValue) -> Feed:
        """What a call would feed the graph now, state included, in the graph's order."""
        feed = self._bind(args, kwargs) | copy.deepcopy(self._states)
        return {value.name: feed[value.name] for value in self.session.get_inputs()}

    def run_graph(self, feed: Mapping[str, PyValue]) -> list[PyValue]:
        """Run on the graph's own inputs, state included, and give all its outputs, flat."""
        options = self._run_options
        try:
            outputs: list[PyValue] = self.session.run(self._outputs, feed, options)
        except Exception as failure:  # onnxruntime's exceptions share no narrower base
            cause = "the call was cancelled" if options.terminate else explain(failure)
            raise Error(cause) from None
        return outputs

    def _bind(self, args: Sequence[PyValue], kwargs: Mapping[str, PyValue]) -> Feed:
        feed = self._binder.bind(args, kwargs)
        for name in self._unused:
            del feed[name]
        return feed


def load(
    model: _Source,
    *,
    threads: int | None = None,
    providers: Sequence[str | tuple[str, Mapping[str, object]]] | None = None,
    session_options: onnxruntime.SessionOptions | None = None,
) -> Model:
    """Load a model from a path, from bytes or from an `onnx.ModelProto`.

    `threads` is the number that one call may use; the default is one for each core.
    `providers` (the CPU by default) and `session_options` go to onnxruntime.
    """
    if tuple(map(int, onnxruntime.__version__.split(".")[:2])) < _OLDEST_TRUSTED:
        warnings.warn(
            f"onnxruntime {onnxruntime.__version__} is known to give wrong answers for some "
            f"graphs, without an error: install {'.'.join(map(str, _OLDEST_TRUSTED))} or later",
            RuntimeWarning,
            stacklevel=2,
        )
    options = session_options
    if options is None:
        options = onnxruntime.SessionOptions()
        options.log_severity_level = _ONLY_FATAL
    if threads is not None:
        if not isinstance(threads, int) or threads < 1:
            raise Error(f"threads must be a positive integer, not {threads!r}")
        options.intra_op_num_threads = threads
    providers = list(providers or ["CPUExecutionProvider"])
    available = onnxruntime.get_available_providers()
    for provider in providers:
        # onnxruntime would fall back to the CPU with only a warning.
        if (name := provider if isinstance(provider, str) else provider[0]) not in available:
            raise Error(f"provider {name!r} is not available: onnxruntime has {available}")

    source = _path_or_bytes(model)
    try:
        session = onnxruntime.InferenceSession(source, options, providers)
    except Exception as failure:
        what = source if isinstance(source, str) else "the model"
        cause = explain(failure)
        if "protobuf parsing failed" in cause.lower() or "graph was found" in cause.lower():
            cause = "it is not an ONNX model, or it is truncated or corrupt"
        raise Error(f"cannot load {what}: {cause}") from None
    session.disable_fallback()
    return Model(session)


def _path_or_bytes(model: _Source) -> str | bytes:
    if isinstance(model, str | os.PathLike):
        path = os.fsdecode(model)
        if not os.path.isfile(path):
            raise Error(f"cannot load {path}: no such file")
        return path
    if isinstance(model, bytes | bytearray | memoryview):
        return bytes(model)
    if not isinstance(model, _Proto):
        raise Error(f"expected a path, bytes or an onnx.ModelProto, not {type(model).__name__}")
    try:
        return model.SerializeToString()
    except Exception as failure:
        raise Error(
            f"cannot serialise the model ({failure}): "
            "past 2 GB, write it with ch2o.save and load the file"
        ) from None
