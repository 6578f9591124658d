"""Locks and context variables. A graph is one thread, in one context."""

from __future__ import annotations

import contextvars
import dataclasses
import threading
from typing import TYPE_CHECKING, ClassVar

from ch2o.errors import Unsupported
from ch2o.interpreter.objects import native_calls, operators
from ch2o.interpreter.registry import Member, attribute, intrinsic, member
from ch2o.interpreter.state.signals import holds
from ch2o.interpreter.state.values import UNSET, Attributes, Record, holder_of, narrow, type_of
from ch2o.pyvalue import PyValue

if TYPE_CHECKING:
    from ch2o.interpreter.machine import Interpreter

_LOCK, _REENTRANT = type(threading.Lock()), type(threading.RLock())


@dataclasses.dataclass(frozen=True, eq=False)
class _Lock(Record):
    python_type: ClassVar[type] = _LOCK
    own: Attributes


class _ReentrantLock(_Lock):
    python_type = _REENTRANT


@dataclasses.dataclass(frozen=True, eq=False)
class _Variable(Record):
    python_type = contextvars.ContextVar
    name: PyValue
    default: PyValue
    own: Attributes


@dataclasses.dataclass(frozen=True, eq=False)
class _Token(Record):
    python_type = contextvars.Token
    var: PyValue
    before: PyValue  # UNSET if the variable still had its value from before the call
    own: Attributes


def _home(vm: Interpreter, value: PyValue) -> PyValue:
    """What the heap keeps the state of a real object, or of a stand-in, on."""
    return vm.decide(holder_of(vm.decide(value)))


def _of_locks(*names: str) -> list[Member]:
    return [member(cls, name) for cls in (_LOCK, _REENTRANT) for name in names]


intrinsic(threading.Lock)(lambda vm: _Lock(vm.heap.new(Attributes)))
intrinsic(threading.RLock)(lambda vm: _ReentrantLock(vm.heap.new(Attributes)))


def _times_held(vm: Interpreter, lock: PyValue) -> PyValue:
    count = vm.decide(vm.heap.read(_home(vm, lock), "held"))
    return 0 if count is UNSET else count


@intrinsic(*_of_locks("acquire", "__enter__"))
def acquire(
    vm: Interpreter, lock: PyValue, blocking: PyValue = True, timeout: PyValue = -1
) -> bool:
    count = _times_held(vm, lock)
    if type_of(lock) is _LOCK and holds(count > 0):
        if vm.decide(blocking) is not False:
            raise Unsupported("this waits for a lock that the model itself may hold", "Use `with`.")
        return False
    vm.heap.write(_home(vm, lock), "held", count + 1)
    return True


@intrinsic(*_of_locks("release", "__exit__"))
def release(vm: Interpreter, lock: PyValue, *raised: PyValue) -> None:
    count = _times_held(vm, lock)
    if holds(count == 0):
        raise RuntimeError("cannot release a lock that is not held")
    vm.heap.write(_home(vm, lock), "held", UNSET if holds(count == 1) else count - 1)


intrinsic(member(_LOCK, "locked"))(lambda vm, lock: _times_held(vm, lock) > 0)


@intrinsic(contextvars.ContextVar)
def make_variable(vm: Interpreter, name: PyValue, *, default: PyValue = UNSET) -> _Variable:
    return _Variable(name, default, vm.heap.new(Attributes))


def _is_set(vm: Interpreter, value: PyValue) -> bool:
    return not holds(vm.any_option(value, lambda option: option is UNSET))


@intrinsic(member(contextvars.ContextVar, "get"))
def get(vm: Interpreter, variable: PyValue, *default: PyValue) -> PyValue:
    if _is_set(vm, value := vm.heap.read(_home(vm, variable), "value")):
        return narrow(value)
    if isinstance(variable, _Variable):
        return default[0] if default else vm.present(variable.default, LookupError)
    return vm.heap.wrap(native_calls.run(variable.get, *default))


@intrinsic(member(contextvars.ContextVar, "set"))
def set_value(vm: Interpreter, variable: PyValue, value: PyValue) -> _Token:
    token = _Token(variable, vm.heap.read(_home(vm, variable), "value"), vm.heap.new(Attributes))
    vm.heap.write(_home(vm, variable), "value", value)
    return token


@intrinsic(member(contextvars.ContextVar, "reset"))
def reset(vm: Interpreter, variable: PyValue, token: PyValue) -> None:
    if not isinstance(token := vm.decide(token), _Token):
        raise Unsupported("this token was not made by this call", "Set the variable instead.")
    if _is_set(vm, vm.heap.read(_home(vm, token), "used")):
        raise RuntimeError("this token has already been used once")
    if not holds(vm.truth(operators.is_same(vm, _home(vm, token.var), _home(vm, variable)))):
        raise ValueError("this token was created by a different ContextVar")
    vm.heap.write(_home(vm, token), "used", True)
    vm.heap.write(_home(vm, variable), "value", token.before)


@intrinsic(attribute(contextvars.Token, "old_value"))
def old_value(vm: Interpreter, token: PyValue) -> PyValue:
    if not isinstance(token, _Token):
        return vm.heap.wrap(token.old_value)
    if _is_set(vm, token.before):
        return narrow(token.before)
    variable, missing = vm.decide(token.var), contextvars.Token.MISSING
    return missing if isinstance(variable, _Variable) else vm.heap.wrap(variable.get(missing))
