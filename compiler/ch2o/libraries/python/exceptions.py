"""Exceptions.

The real object holds text in place of what is known only at run time, for the message of a run that
fails. The heap holds the values themselves, for a handler.
"""

from __future__ import annotations

import _sitebuiltins
import builtins
import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING, NoReturn

from ch2o.errors import Unsupported
from ch2o.interpreter.objects import native_calls
from ch2o.interpreter.registry import Member, attribute, intrinsic, member, replacement
from ch2o.interpreter.state.values import Text
from ch2o.interpreter.syntax.try_with import Unknowable
from ch2o.pyvalue import PyValue

if TYPE_CHECKING:
    from ch2o.interpreter.machine import Interpreter

_CLASSES = [
    cls
    for cls in vars(builtins).values()
    if isinstance(cls, type)
    and issubclass(cls, BaseException)
    and not issubclass(cls, BaseExceptionGroup)
]


class _Shown(str):
    """Text for a run-time value. Unlike a plain string, each is an object of its own."""


def _of_all(name: str) -> list[Member]:
    return [member(cls, name) for cls in _CLASSES if name in vars(cls)]


def _builtin_base(cls: type) -> type[BaseException]:
    return next(each for each in cls.__mro__ if each in _CLASSES)


def _shown(vm: Interpreter, values: Iterable[PyValue]) -> list[PyValue]:
    reals = [native_calls.text(vm, native_calls.itself, value) for value in values]
    return [_Shown(real.template) if isinstance(real, Text) else real for real in reals]


def _keep(vm: Interpreter, error: BaseException, values: dict[int, PyValue]) -> None:
    """Wherever the real object has put one of its arguments, put the value in the heap."""
    vm.heap.write(error, "args", tuple(values.get(id(real), real) for real in error.args))
    for name in dir(_builtin_base(type(error))):
        real = getattr(error, name, None) if name != "args" and name[0] != "_" else None
        if real is not None and id(real) in values:
            vm.heap.write(error, name, values[id(real)])


@intrinsic(*_of_all("__new__"))
def new(vm: Interpreter, cls: type, /, *args: PyValue, **keywords: PyValue) -> BaseException:
    reals = _shown(vm, args)
    error: BaseException = vm.heap.born(native_calls.run(_builtin_base(cls).__new__, cls, *reals))
    _keep(vm, error, dict(zip(map(id, reals), args)))
    return error


@intrinsic(*_of_all("__init__"))
def initialise(
    vm: Interpreter, error: BaseException, /, *args: PyValue, **keywords: PyValue
) -> None:
    error, values = vm.decide(error), [*args, *keywords.values()]
    reals = _shown(vm, values)
    named = dict(zip(keywords, reals[len(args) :]))
    native_calls.run(_builtin_base(type(error)).__init__, error, *reals[: len(args)], **named)
    _keep(vm, error, dict(zip(map(id, reals), values)))


@intrinsic(member(BaseException, "with_traceback"))
def with_traceback(vm: Interpreter, error: BaseException, trace: PyValue) -> BaseException:
    return error


@intrinsic(attribute(BaseException, "__traceback__"))
def trace_of(vm: Interpreter, error: BaseException) -> Unknowable:
    return Unknowable()


@intrinsic(
    *(attribute(BaseException, f"__{name}__") for name in ("cause", "context", "suppress_context")),
    member(Unknowable, "__getattr__"),
)
def history(vm: Interpreter, *args: PyValue) -> NoReturn:
    raise Unsupported(
        "where an exception came from is not recorded", "Keep what you need in its arguments."
    )


@replacement(sys.exit)
def exit_with(*status: PyValue) -> NoReturn:
    raise SystemExit(*status)


@replacement(_sitebuiltins.Quitter.__call__)
def quit_with(quitter: PyValue, code: PyValue = None) -> NoReturn:
    """The built-in `exit` and `quit`."""
    raise SystemExit(code)
