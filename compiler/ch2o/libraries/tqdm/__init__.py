"""Progress bars. A graph shows none, so a bar only hands on the items of what it wraps."""

from __future__ import annotations

import inspect
import sys
import types
from collections.abc import Generator
from typing import TYPE_CHECKING

from ch2o.errors import Unsupported
from ch2o.interpreter.registry import intrinsic, member, replacement
from ch2o.interpreter.state.values import Poison
from ch2o.libraries.python import text
from ch2o.pyvalue import PyValue

import tqdm.std

if TYPE_CHECKING:
    from ch2o.interpreter.machine import Interpreter

_BAR = tqdm.std.tqdm
_NOT_KEPT = Poison("a graph does not keep the state of a progress bar", "Count in a variable.")
_PARAMETERS = list(inspect.signature(_BAR.__init__).parameters)[1:-1]  # not `self` or `**kwargs`
_STATE = [*_PARAMETERS, "n", "pos", "last_print_n", "last_print_t", "start_t"]
_SHOWING = """
    clear close refresh set_description set_description_str set_postfix set_postfix_str unpause
""".split()


def _is_tqdms(cls: type) -> bool:
    return cls.__module__.partition(".")[0] == "tqdm"


@intrinsic(member(_BAR, "__new__"))
def new(vm: Interpreter, cls: PyValue, *args: PyValue, **options: PyValue) -> PyValue:
    cls = vm.decide(cls)
    # A real bar calls its methods as time passes, so what a subclass adds to them would be lost.
    for base in cls.__mro__[: cls.__mro__.index(_BAR)]:
        changed = [name for name in vars(base) if name[0] != "_" and hasattr(_BAR, name)]
        if changed and not _is_tqdms(base):
            raise Unsupported(f"this progress bar has its own `{changed[0]}`", "Use a plain one.")
    return vm.heap.new(cls)


def initialise(vm: Interpreter, bar: PyValue, *args: PyValue, **options: PyValue) -> None:
    given = dict(zip(_PARAMETERS, args)) | options
    if unknown := given.keys() - {*_PARAMETERS, "display"}:
        raise Unsupported(f"a progress bar has no option `{min(unknown)}`", "Leave it out.")
    write(vm, file=given.get("file"))
    kept = {"iterable": None, "total": None, "disable": False}
    for name in _STATE:
        vm.heap.write(bar, name, given.get(name, kept[name]) if name in kept else _NOT_KEPT)
    vm.call(_count, [bar])


def _count(bar: PyValue) -> None:
    if bar.total is None and hasattr(bar.iterable, "__len__"):
        bar.total = len(bar.iterable)
    elif bar.total == float("inf"):
        bar.total = None


def iterate(bar: PyValue) -> PyValue:
    closes = isinstance(bar.iterable, types.GeneratorType) and bar.disable
    return _closing(bar.iterable) if closes else iter(bar.iterable)


def _closing(generator: Generator[PyValue, None, None]) -> Generator[PyValue, None, None]:
    """A disabled bar closes its generator when a loop stops early. Another leaves it open."""
    try:
        for item in generator:  # noqa: UP028
            yield item
    finally:
        generator.close()


@intrinsic(vars(_BAR)["write"].__func__)
def write(vm: Interpreter, *args: PyValue, file: PyValue = None, **options: PyValue) -> None:
    streams = [each for each in (*args[2:3], file) if each is not None]
    text.write(vm, streams[0] if streams else sys.stderr)


def _define(cls: type) -> None:
    intrinsic(member(cls, "__init__"))(initialise)
    replacement(member(cls, "__iter__"))(iterate)
    intrinsic(*(member(cls, name) for name in _SHOWING))(text.drop)
    intrinsic(member(cls, "update"))(lambda vm, bar, n=1: _NOT_KEPT)  # whether it was redrawn
    subclasses: list[type] = cls.__subclasses__()
    # Those of `tqdm.contrib` send messages to other machines, and so are left to be refused.
    for subclass in filter(_is_tqdms, subclasses):
        if "contrib" not in subclass.__module__:
            _define(subclass)


_define(_BAR)
