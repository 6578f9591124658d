"""Runs a command, and turns its outcome into output and an exit status."""

from __future__ import annotations

import argparse
import contextlib
import importlib
import io
import json
import math
import os
import sys
import traceback
import warnings
from collections.abc import Callable, Sequence

import ch2o
from ch2o.cli import parser
from ch2o.cli.console import Failure, Outcome, UsageError, debug_log, say

_FAILED, _BAD_USAGE, _OUR_FAULT, _INTERRUPTED = 1, 2, 3, 130


def main(arguments: Sequence[str] | None = None) -> int:
    options = parser.build().parse_args(arguments)
    try:
        outcome = _execute(options)
        status = 0 if outcome.ok else _FAILED
    except KeyboardInterrupt:
        say("ch2o: interrupted")
        return _INTERRUPTED
    except Exception as error:
        message, status = _diagnose(error)
        say(f"ch2o: error: {message}")
        outcome = Outcome("", {"error": message}, ok=False)
    if options.json:
        _print(json.dumps(_finite({"ok": outcome.ok, **outcome.data}), indent=2))
    elif outcome.text:
        _print(outcome.text)
    return status


def _execute(options: argparse.Namespace) -> Outcome:
    module, _, function = options.handler.partition(":")
    # Whatever the user's code prints stays out of the report.
    with contextlib.redirect_stdout(sys.stderr), warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: say(f"ch2o: warning: {message}")
        commands = importlib.import_module(f"ch2o.cli.{module}")
        handler: Callable[[argparse.Namespace], Outcome] = getattr(commands, function)
        with debug_log() if getattr(options, "verbose", False) else contextlib.nullcontext():
            return handler(options)


def _diagnose(error: Exception) -> tuple[str, int]:
    import ch2o_runtime  # here, since these load onnxruntime and NumPy
    from ch2o.archives import BadFile

    if isinstance(error, UsageError):
        return str(error), _BAD_USAGE
    expected = Failure | BadFile | ch2o.CompileError | ch2o.VerificationError | ch2o_runtime.Error
    if isinstance(error, ch2o.CompileError) and "`overrides" in str(error):
        return f"{error}\n\nHere, an override is `--override FUNCTION=REPLACEMENT`.", _FAILED
    if isinstance(error, expected):
        return str(error), _FAILED
    if isinstance(error, OSError):
        return f"{error.filename}: {error.strerror}" if error.filename else str(error), _FAILED
    if isinstance(error, MemoryError):
        return f"out of memory. {error}".strip(), _FAILED
    trace = "".join(traceback.format_exception(error))
    return f"this is a fault in ch2o; please report it with what follows.\n{trace}", _OUR_FAULT


def _finite(value: object) -> object:
    """JSON has no NaN or infinity, so they become strings."""
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_finite, value))
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value


def _print(text: str) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        print(text, flush=True)
    except BrokenPipeError:  # as under `| head`; Python would complain again at exit
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
