"""Strings, and the output calls that a graph drops."""

from __future__ import annotations

import contextlib
import functools
import io
import logging
import operator
import pprint
import sys
import warnings
from typing import TYPE_CHECKING

from ch2o.errors import Unsupported
from ch2o.interpreter.objects import iteration, native_calls
from ch2o.interpreter.registry import intrinsic, member
from ch2o.interpreter.state.values import Poison, type_of
from ch2o.interpreter.syntax.try_with import NativeContext
from ch2o.pyvalue import PyValue

if TYPE_CHECKING:
    from ch2o.interpreter.machine import Interpreter

_LEVELS = ("debug", "info", "warning", "warn", "error", "exception", "critical", "log")

for _function in (str, repr, format):
    intrinsic(_function)(lambda vm, *args, make=_function: native_calls.text(vm, make, *args))
intrinsic(member(str, "__mod__"))(lambda vm, *args: native_calls.text(vm, operator.mod, *args))


@intrinsic(member(str, "__add__"))
def concatenate(vm: Interpreter, a: PyValue, b: PyValue) -> PyValue:
    if not issubclass(type_of(vm.decide(b)), str):
        return NotImplemented
    return native_calls.joined(vm, "", (a, b))


@intrinsic(member(str, "format"))
def fill_in(vm: Interpreter, template: PyValue, /, *args: PyValue, **keywords: PyValue) -> PyValue:
    def make(text: str, *values: PyValue) -> str:
        return text.format(*values[: len(args)], **dict(zip(keywords, values[len(args) :])))

    return native_calls.text(vm, make, template, *args, *keywords.values())


def _edit(name: str, vm: Interpreter, text: PyValue, /, *args: PyValue, count: int = -1) -> PyValue:
    edit = getattr(str, name) if count == -1 else functools.partial(getattr(str, name), count=count)
    return native_calls.text(vm, edit, text, *args)


# These cannot fail on any text, so text that is only logged need not be known for them.
for _name in "capitalize center ljust lower lstrip replace rjust rstrip strip title upper".split():
    intrinsic(member(str, _name))(functools.partial(_edit, _name))


@intrinsic(member(str, "join"))
def join(vm: Interpreter, separator: PyValue, iterable: PyValue) -> PyValue:
    collected = iteration.collect(vm, iterable)
    return vm.attempt(lambda: native_calls.joined(vm, separator, vm.decide(collected)))


@intrinsic(print, pprint.pprint)
def show(vm: Interpreter, *args: PyValue, file: PyValue = None, **options: PyValue) -> None:
    write(vm, sys.stdout if file is None else file)


@intrinsic(member(io.TextIOWrapper, "write"), member(io.TextIOWrapper, "flush"))
def write(vm: Interpreter, stream: PyValue, *args: PyValue) -> None:
    if all(stream is not each for each in (sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__)):
        raise Unsupported("a graph cannot write to a file", "Return the values instead.")


@intrinsic(
    *(getattr(logging, level) for level in _LEVELS if hasattr(logging, level)),
    *(member(cls, level) for cls in (logging.Logger, logging.LoggerAdapter) for level in _LEVELS),
    *(warnings.warn, warnings.simplefilter, warnings.filterwarnings),
)
def drop(vm: Interpreter, *args: PyValue, **keywords: PyValue) -> None:
    pass


intrinsic(logging.Logger.isEnabledFor)(lambda vm, logger, level: logger.isEnabledFor(level))


@intrinsic(warnings.catch_warnings)
def catch_warnings(vm: Interpreter, *, record: PyValue = False, **options: PyValue) -> PyValue:
    if vm.truth(record) is False:
        return NativeContext(contextlib.nullcontext)
    return vm.call(contextlib.nullcontext, [Poison("a graph gives no warnings to record")])
