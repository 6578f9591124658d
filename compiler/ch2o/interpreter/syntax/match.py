"""The `match` statement."""

from __future__ import annotations

import collections.abc
import functools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from ch2o.interpreter.objects import operators
from ch2o.interpreter.state.frames import Frame
from ch2o.interpreter.state.values import Flag, Marker, type_of
from ch2o.interpreter.syntax.blocks import run_block
from ch2o.interpreter.syntax.nodes import condition, evaluate, handles
from ch2o.pyvalue import PyValue

import gast

if TYPE_CHECKING:
    from ch2o.interpreter.machine import Interpreter

_ABSENT = Marker("absent")
_MATCH_THEMSELVES = (bool, bytes, dict, float, frozenset, int, list, set, str, tuple)
_Test = Callable[[], PyValue]


@handles(gast.Match)
def _match(vm: Interpreter, frame: Frame, node: gast.Match) -> None:
    subject = evaluate(vm, frame, node.subject)

    def run_from(cases: list[gast.AST]) -> None:
        if not cases:
            return
        case, matcher = cases[0], _Matcher(vm, frame)
        steps: list[_Test] = [lambda: matcher.match(case.pattern, subject), matcher.bind]
        if case.guard:
            steps.append(lambda: condition(vm, frame, case.guard))
        body = functools.partial(run_block, vm, frame, case.body)
        vm.branch(matcher.all(steps), body, lambda: run_from(cases[1:]))

    run_from(node.cases)


class _Matcher:
    def __init__(self, vm: Interpreter, frame: Frame) -> None:
        self.vm, self.frame = vm, frame
        self.captured = vm.heap.born(object())  # holds the captures until the whole pattern fits
        self.names: dict[str, None] = {}

    def all(self, steps: Sequence[_Test]) -> Flag:
        if not steps:
            return True
        first = self.vm.truth(steps[0]())
        return self.vm.truth(self.vm.branch(first, lambda: self.all(steps[1:]), lambda: False))

    def capture(self, name: str | None, value: PyValue) -> bool:
        if name is not None:
            self.names[name] = None
            self.vm.heap.write(self.captured, name, value)
        return True

    def bind(self) -> bool:
        for name in self.names:
            self.vm.heap.write(*self.frame.resolve(name), self.vm.heap.read(self.captured, name))
        return True

    def match(self, pattern: gast.AST, subject: PyValue) -> PyValue:
        vm = self.vm
        vm.at(self.frame, pattern)
        match pattern:
            case gast.MatchValue():
                return vm.binary("eq", subject, evaluate(vm, self.frame, pattern.value))
            case gast.MatchSingleton():
                return operators.is_same(vm, subject, pattern.value)
            case gast.MatchAs():
                inner = [lambda: self.match(pattern.pattern, subject)] if pattern.pattern else []
                return self.all([*inner, lambda: self.capture(pattern.name, subject)])
            case gast.MatchOr():
                misses = [
                    lambda each=each: operators.negation(vm, self.match(each, subject))
                    for each in pattern.patterns
                ]
                return operators.negation(vm, self.all(misses))
            case gast.MatchSequence():
                return self.all(self._sequence(pattern.patterns, subject))
            case gast.MatchMapping():
                return self.all(self._mapping(pattern, subject))
        return self.all(self._instance(pattern, subject))

    def _is_a(self, subject: PyValue, cls: PyValue, unless: PyValue = ()) -> _Test:
        def test(value: PyValue) -> bool:
            return issubclass(type_of(value), cls) and not issubclass(type_of(value), unless)

        return lambda: self.vm.attempt(lambda: self.vm.any_option(subject, test))

    def _part(self, pattern: gast.AST, read: _Test) -> _Test:
        def step() -> Flag:
            value = read()
            present = operators.negation(self.vm, operators.is_same(self.vm, value, _ABSENT))
            return self.all([lambda: present, lambda: self.match(pattern, value)])

        return step

    def _sequence(self, patterns: list[gast.AST], subject: PyValue) -> list[_Test]:
        vm, count = self.vm, len(patterns)
        star = next((i for i, p in enumerate(patterns) if isinstance(p, gast.MatchStar)), count)
        test, least = ("eq", count) if star == count else ("ge", count - 1)
        steps = [
            self._is_a(subject, collections.abc.Sequence, (str, bytes)),
            lambda: vm.binary(test, vm.call(len, [subject]), least),
        ]

        def capture_rest(name: str | None, read: _Test) -> bool:
            return name is None or self.capture(name, vm.call(list, [read()]))

        for i, pattern in enumerate(patterns):
            index = slice(i, i + 1 - count or None) if i == star else i - count * (i > star)
            read = functools.partial(vm.special, "__getitem__", subject, index)
            if i == star:
                steps.append(functools.partial(capture_rest, pattern.name, read))
            else:
                steps.append(self._part(pattern, read))
        return steps

    def _mapping(self, pattern: gast.AST, subject: PyValue) -> list[_Test]:
        vm = self.vm
        keys = [evaluate(vm, self.frame, key) for key in pattern.keys]

        def rest() -> bool:
            others = vm.call(dict, [subject])
            for key in keys:
                vm.special("__delitem__", others, key)
            return self.capture(pattern.rest, others)

        reads = [functools.partial(vm.call_method, subject, "get", key, _ABSENT) for key in keys]
        parts = map(self._part, pattern.patterns, reads)
        return [self._is_a(subject, collections.abc.Mapping), *parts, *[rest] * bool(pattern.rest)]

    def _instance(self, pattern: gast.AST, subject: PyValue) -> list[_Test]:
        self.vm.containers.note(subject)
        cls = evaluate(self.vm, self.frame, pattern.cls)
        steps = [self._is_a(subject, cls)]
        if (
            pattern.patterns
            and issubclass(cls, _MATCH_THEMSELVES)
            and not hasattr(cls, "__match_args__")
        ):
            return [*steps, lambda: self.match(pattern.patterns[0], subject)]
        names = [*getattr(cls, "__match_args__", ())[: len(pattern.patterns)], *pattern.kwd_attrs]
        patterns = [*pattern.patterns, *pattern.kwd_patterns]
        if len(names) < len(patterns):
            self.vm.fail_if(True, TypeError(f"{cls.__name__}() takes fewer positional patterns"))
        reads = [functools.partial(self.vm.get_attribute, subject, n, _ABSENT) for n in names]
        return [*steps, *map(self._part, patterns, reads)]
