"""Loading a compiled model and calling it."""

from __future__ import annotations

import copy
import ctypes
import os
import queue
import secrets
import threading
import weakref
from collections.abc import Mapping, Sequence

from ch2o_runtime import portable, results, sessions, signature
from ch2o_runtime.arguments import Binder, Feed, PyValue
from ch2o_runtime.errors import Error, explain
from ch2o_runtime.state import StateLayout

import onnxruntime

_FOREVER = threading.TIMEOUT_MAX / 2  # seconds
_Pickled = tuple[sessions.Origin, dict[str, object], float | None, Feed]
_loaded: weakref.WeakSet[Model] = weakref.WeakSet()


def _after_fork() -> None:
    # onnxruntime takes its seed from the clock once, so forked workers would all draw alike.
    onnxruntime.set_seed(secrets.randbits(31))
    for model in list(_loaded):
        # A session that is freed waits for its threads, which the child lacks. So it never is.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(model.session))
        model._stand_alone()  # a thread of the parent's may have held its lock


if hasattr(os, "register_at_fork"):  # not on Windows
    os.register_at_fork(after_in_child=_after_fork)


def _new_run_options() -> onnxruntime.RunOptions:
    options = onnxruntime.RunOptions()
    options.log_severity_level = sessions.ONLY_FATAL
    return options


def _failed(failure: Exception, options: onnxruntime.RunOptions) -> Error:
    return Error("the call was cancelled" if options.terminate else explain(failure))


class Model:
    """A loaded graph, called as the Python code was. Safe to call from several threads."""

    def __init__(
        self,
        session: onnxruntime.InferenceSession,
        origin: sessions.Origin | None = None,
        timeout: float | None = None,
    ) -> None:
        self.session, self._origin, self.timeout = session, origin, timeout
        self.signature = signature.of_session(session)
        self._outputs = [output.name for output in session.get_outputs()]
        self._lists = self.signature.get("lists", [])
        positions = {name: i for i, name in enumerate(self._outputs)}
        try:
            self._binder = Binder(self.signature)
            self._build = results.builder(self.signature["result"], positions)
            file = origin.file if origin else None
            self._layout = StateLayout(self.signature, session.get_inputs(), positions, file)
            specs = [parameter["spec"] for parameter in self.signature["parameters"]]
            fed = {leaf["name"] for spec in specs for leaf in signature.leaves(spec)}
        except (KeyError, TypeError, ValueError) as error:
            raise Error(f"the model's signature does not fit its graph: {error!r}") from None
        self._unused = fed - {value.name for value in session.get_inputs()}
        self._states = self._layout.initial
        self._stand_alone()

    def _stand_alone(self) -> None:
        """Make what a model shares with no copy of it."""
        self._lock = threading.Lock()
        self._run_options = _new_run_options()  # of all the calls that have no limit
        self._limited: set[onnxruntime.RunOptions] = set()  # of each of the others
        _loaded.add(self)

    def __copy__(self) -> Model:
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        twin._stand_alone()
        return twin

    def __getstate__(self) -> _Pickled:
        if self._origin is None:
            raise Error("only a model that `load` has made can be pickled")
        settings = sessions.settings_of(self.session.get_session_options())
        return self._origin.with_contents(), settings, self.timeout, self._states

    def __setstate__(self, pickled: _Pickled) -> None:
        origin, settings, timeout, states = pickled
        Model.__init__(self, origin.open(sessions.options_from(settings)), origin, timeout)
        self._states = states

    @property
    def input_names(self) -> list[str]:
        """The parameters that reach the graph, in order. The others are constants."""
        return list(self._binder.required)

    def __call__(self, /, *args: PyValue, **kwargs: PyValue) -> PyValue:
        feed = self._bind(args, kwargs)
        if not self._states:
            return self._build(self._run(feed))
        with self._lock:
            feed.update(self._states)
            outputs = self._run(feed)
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
        for options in [running, *self._limited.copy()]:
            options.terminate = True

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
        stream._states = self._layout.initial
        return stream

    def graph_inputs(self, /, *args: PyValue, **kwargs: PyValue) -> Feed:
        """What a call would feed the graph now, state included, in the graph's order."""
        feed = self._bind(args, kwargs) | copy.deepcopy(self._states)
        feed = portable.with_tensors(self._lists, feed)
        return {value.name: feed[value.name] for value in self.session.get_inputs()}

    def run_graph(self, feed: Mapping[str, PyValue]) -> list[PyValue]:
        """Run on the graph's own inputs, state included, and give all its outputs, flat."""
        outputs = self._run_session(feed)
        if "failures" in self.signature:
            portable.check_status(self.signature, dict(zip(self._outputs, outputs)))
        return outputs

    def _run(self, feed: Feed) -> list[PyValue]:
        """As `run_graph`, with lists going in and out as lists, whatever the target."""
        if not self._lists:
            return self.run_graph(feed)
        outputs = self.run_graph(portable.with_tensors(self._lists, feed))
        return list(portable.with_lists(self._lists, dict(zip(self._outputs, outputs))).values())

    def _run_session(self, feed: Mapping[str, PyValue]) -> list[PyValue]:
        if self.timeout is not None:
            return self._run_within(self.timeout, feed)
        options = self._run_options
        try:
            outputs: list[PyValue] = self.session.run(self._outputs, feed, options)
        except Exception as failure:  # onnxruntime's exceptions share no narrower base
            raise _failed(failure, options) from None
        return outputs

    def _run_within(self, seconds: float, feed: Mapping[str, PyValue]) -> list[PyValue]:
        """Run in another thread, so that this one is free to see the clock, and Ctrl-C."""
        options = _new_run_options()
        outcomes: queue.SimpleQueue[list[PyValue] | Error] = queue.SimpleQueue()

        def run() -> None:
            try:
                outcomes.put(self.session.run(self._outputs, feed, options))
            except Exception as failure:
                outcomes.put(_failed(failure, options))

        worker = threading.Thread(target=run, name="ch2o_runtime")
        self._limited.add(options)
        try:
            worker.start()
            outcome = outcomes.get(timeout=seconds if seconds < _FOREVER else None)
        except queue.Empty:
            outcome = Error(f"the call was stopped at its time limit of {seconds:g} s")
        finally:
            options.terminate = True
            self._limited.discard(options)
            if worker.is_alive():
                worker.join()  # it reads the caller's arrays until its current operator ends
        if isinstance(outcome, Error):
            raise outcome
        return outcome

    def _bind(self, args: Sequence[PyValue], kwargs: Mapping[str, PyValue]) -> Feed:
        feed = self._binder.bind(args, kwargs)
        for name in self._unused:
            del feed[name]
        return feed


def load(
    model: sessions.Source,
    *,
    threads: int | None = None,
    timeout: float | None = None,
    providers: sessions.Providers | None = None,
    session_options: onnxruntime.SessionOptions | None = None,
) -> Model:
    """Load a model from a path, from bytes or from an `onnx.ModelProto`.

    `threads` is the number that one call may use; the default is one for each core.
    `timeout` is the seconds that one call may take. With any, even `math.inf`, Ctrl-C stops it too.
    `providers` (the CPU by default) and `session_options` go to onnxruntime.
    """
    if timeout is not None and not (isinstance(timeout, int | float) and timeout > 0):
        raise Error(f"timeout must be a positive number of seconds, not {timeout!r}")
    return Model(*sessions.open_session(model, threads, providers, session_options), timeout)
