"""Keyword arguments that are given on some runs only.

    options = {"mask": mask} if padded else {}
    model(x, **options)

Making the call once for each set of keys would compile the model twice. Instead the keyword's value
is a choice, with UNSET for the runs that omit it. A function that is compiled from its source takes
it so: the parameter's default fills the gap, or `**kwargs` gets a choice of contents. For any other
callee the choice is decided. If something is then refused, evaluation restarts without all this.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

from ch2o.interpreter.objects import namespaces
from ch2o.interpreter.state.heap import CONTENTS
from ch2o.interpreter.state.signals import Undecided
from ch2o.interpreter.state.values import UNSET, Choice, Entries, identical, narrow
from ch2o.pyvalue import PyValue
from ch2o.tensor import Tensor

if TYPE_CHECKING:
    from ch2o.interpreter.machine import Interpreter

Keywords = dict[str, PyValue]


def gather(vm: Interpreter, groups: Iterable[PyValue]) -> Keywords:
    """The keywords of a call, from `Entries` and from the dicts that follow `**`."""
    keywords: Keywords = {}
    for group in groups:
        if type(group) is not Entries:
            group = _spread(vm, vm.decide(group))
        for name, value in group.items():
            if name in keywords:
                if flags := _omissions([keywords[name], value]):
                    raise Undecided(flags[0])
                raise TypeError(f"got multiple values for keyword argument {name!r}")
            keywords[name] = value
    return keywords


def _spread(vm: Interpreter, mapping: PyValue) -> PyValue:
    contents = narrow(vm.heap.read(mapping, CONTENTS))
    options = contents.options if isinstance(contents, Choice) else ()
    if [type(option) for _, option in options] == [Entries] * 2 and not vm.plan.splits_calls:
        (omits, few), (gives, all_) = sorted(contents.options, key=lambda option: len(option[1]))
        rest = {key: value for key, value in all_.items() if key not in few}
        if (
            [key for key in all_ if key in few] == list(few)
            and all(identical(value, all_[key]) for key, value in few.items())
            and not any(isinstance(value, Choice) for value in rest.values())
        ):
            vm.plan.has_merged_calls = True
            return all_ | {key: Choice(((omits, UNSET), (gives, x))) for key, x in rest.items()}
    return namespaces.static_entries(vm, mapping)


def is_optional(value: PyValue) -> bool:
    return type(value) is Choice and value.options[0][1] is UNSET


def _omissions(values: Iterable[PyValue]) -> list[Tensor]:
    return [value.options[0][0] for value in values if is_optional(value)]


def settle(keywords: Keywords) -> None:
    """Decide which keywords are given, and drop the others."""
    for name in [name for name, value in keywords.items() if is_optional(value)]:
        keywords[name] = narrow(keywords[name])
        if flags := _omissions([keywords[name]]):
            raise Undecided(flags[0])
        if keywords[name] is UNSET:
            del keywords[name]


def or_default(value: Choice, default: PyValue) -> PyValue:
    """What a parameter gets from an optional keyword."""
    (omits, _), given = value.options
    return default if identical(default, given[1]) else narrow(Choice(((omits, default), given)))


def as_contents(keywords: Keywords) -> PyValue:
    """What `**kwargs` holds."""
    if len({flag.value for flag in _omissions(keywords.values())}) > 1:
        settle(keywords)
    optional = {name: value for name, value in keywords.items() if is_optional(value)}
    if not optional:
        return Entries(keywords)
    (omits, _), (gives, _) = next(iter(optional.values())).options
    few = Entries((name, value) for name, value in keywords.items() if name not in optional)
    all_ = Entries(keywords | {name: value.options[1][1] for name, value in optional.items()})
    return narrow(Choice(((omits, few), (gives, all_))))
