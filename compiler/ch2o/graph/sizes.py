"""Sizes known only at run time, as polynomials over symbols.

    x                          x.0                  a symbol: the length of axis 0 of `x`
    concatenate([x, x])        2*x.0
    x[:5]                      min(5, x.0)          a compound, which is a factor as a symbol is

Symbols and compounds have bounds, from which `at_most` proves inequalities. A `Size` is a proven
fact about an integer, never a recipe for computing it. `==` asks whether two sizes are provably
equal, so `!=` does not mean that they differ.
"""

from __future__ import annotations

import dataclasses
import functools
import math
from collections import Counter
from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, TypeAlias

from ch2o.errors import ShapeMismatch

if TYPE_CHECKING:
    from ch2o.graph.ir import Value

Bounds: TypeAlias = tuple[float, float]
_MOST_TERMS = 16
_MOST_NESTED = 256  # compounds, written out; each `x[1:]` doubles them, as n - min(n, 1) does


@dataclasses.dataclass(frozen=True, slots=True, eq=False)
class Symbol:
    """The length of one axis of `source`, or the scalar `source` itself if `axis` is None."""

    source: Value
    axis: int | None
    bounds: Bounds = (0, math.inf)


class Compound:
    """A function of sizes that is no polynomial: floor division, min, max or broadcast."""

    __slots__ = ("_hash", "bounds", "nested", "op", "operands")

    def __init__(self, op: str, operands: tuple[Dim, ...] | frozenset[Dim], bounds: Bounds) -> None:
        self.op, self.operands, self.bounds = op, operands, bounds
        self._hash = hash((op, operands))
        self.nested: int = 1 + sum(map(_compounds_in, operands))

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Compound)
            and self._hash == other._hash
            and (self.op, self.operands) == (other.op, other.operands)
        )


Atom: TypeAlias = Symbol | Compound
Monomial: TypeAlias = frozenset[tuple[Atom, int]]
Terms: TypeAlias = dict[Monomial, int]
_ONE: Monomial = frozenset()


class Size:
    """A polynomial with integer coefficients that is not a constant."""

    __slots__ = ("_hash", "terms")

    def __init__(self, terms: Terms) -> None:
        self.terms = terms
        self._hash = hash(frozenset(terms.items()))

    @staticmethod
    def of(atom: Atom) -> Size:
        return Size({frozenset([(atom, 1)]): 1})

    @property
    def atom(self) -> Atom | None:
        """The single atom that this size is, if it is no more than that."""
        if len(self.terms) == 1:
            ((monomial, coefficient),) = self.terms.items()
            if coefficient == 1 and len(monomial) == 1:
                ((atom, power),) = monomial
                return atom if power == 1 else None
        return None

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Size) and self._hash == other._hash and self.terms == other.terms

    def __repr__(self) -> str:
        return "?"

    def __add__(self, other: Dim) -> Dim:
        terms = dict(self.terms)
        for monomial, coefficient in _terms(other).items():
            terms[monomial] = terms.get(monomial, 0) + coefficient
        return _dim(terms)

    def __mul__(self, other: Dim) -> Dim:
        terms: Terms = {}
        for left, a in self.terms.items():
            for right, b in _terms(other).items():
                monomial = _times(left, right) if right else left
                terms[monomial] = terms.get(monomial, 0) + a * b
        return _dim(terms)

    __radd__ = __add__
    __rmul__ = __mul__

    def __neg__(self) -> Dim:
        return self * -1

    def __sub__(self, other: Dim) -> Dim:
        return self + -other

    def __rsub__(self, other: Dim) -> Dim:
        return -self + other

    def __floordiv__(self, other: Dim) -> Dim:
        return _floor_divide(self, other)

    def __rfloordiv__(self, other: Dim) -> Dim:
        return _floor_divide(other, self)

    def __mod__(self, other: Dim) -> Dim:
        return self - self // other * other

    def __rmod__(self, other: Dim) -> Dim:
        return other - other // self * self


Dim: TypeAlias = int | Size


def _terms(dim: Dim) -> Terms:
    return dim.terms if isinstance(dim, Size) else {_ONE: int(dim)}


def _times(left: Monomial, right: Monomial) -> Monomial:
    powers = dict(left)
    for atom, power in right:
        powers[atom] = powers.get(atom, 0) + power
    return frozenset(powers.items())


def _dim(terms: Terms) -> Dim:
    terms = {monomial: coefficient for monomial, coefficient in terms.items() if coefficient}
    return Size(terms) if terms.keys() - {_ONE} else terms.get(_ONE, 0)


def _compounds_in(dim: Dim) -> int:
    return sum(x.nested for monomial in _terms(dim) for x, _ in monomial if isinstance(x, Compound))


def is_tractable(dim: Dim) -> bool:
    """Whether a size is small enough to be worth tracking."""
    return isinstance(dim, int) or (
        len(dim.terms) <= _MOST_TERMS
        and _compounds_in(dim) <= _MOST_NESTED
        and all(sum(power for _, power in monomial) <= 6 for monomial in dim.terms)
    )


def bounds(dim: Dim) -> Bounds:
    if isinstance(dim, int):
        return dim, dim
    low: float = 0
    high: float = 0
    for monomial, coefficient in _terms(dim).items():
        least: float = coefficient
        most: float = coefficient
        for atom, power in monomial:
            for _ in range(power):
                corners = [a * b if a and b else 0 for a in (least, most) for b in atom.bounds]
                least, most = min(corners), max(corners)
        low, high = low + least, high + most
    return low, high


def tight_bounds(dim: Dim) -> Bounds:
    """Slower than `bounds`, but it finds that `n - max(0, n - 1)` is at most 1."""
    low, high = bounds(dim)
    for monomial, coefficient in _terms(dim).items():
        atom = Size({monomial: 1}).atom
        if isinstance(atom, Compound) and atom.op in ("min", "max"):
            for operand in atom.operands:
                least, most = bounds(dim + (operand - Size.of(atom)) * coefficient)
                if (atom.op == "max") == (coefficient > 0):
                    low = max(low, least)
                else:
                    high = min(high, most)
    return low, high


def at_most(a: Dim, b: Dim) -> bool:
    """Whether `a <= b` is proven."""
    if bounds(b - a)[0] >= 0:
        return True
    return any(bounds(b - each)[0] >= 0 for each in _operands(a, "min")) or any(
        bounds(each - a)[0] >= 0 for each in _operands(b, "max")
    )


def _operands(dim: Dim, op: str) -> frozenset[Dim]:
    atom = dim.atom if isinstance(dim, Size) else None
    if isinstance(atom, Compound) and atom.op == op:
        return frozenset(atom.operands)
    return frozenset([dim])


def _floor_divide(dividend: Dim, divisor: Dim) -> Dim:
    if (quotient := _exact_quotient(dividend, divisor)) is not None:
        return quotient
    if isinstance(divisor, Size) or divisor <= 0:
        natural = bounds(dividend)[0] >= 0 and bounds(divisor)[0] >= 0
        return Size.of(
            Compound("div", (dividend, divisor), (0 if natural else -math.inf, math.inf))
        )

    # Taking out whole multiples gives equal quotients one spelling.
    terms = _terms(dividend)
    outside = {m: c // divisor for m, c in terms.items() if m == _ONE or c % divisor == 0}
    whole = _dim(outside)
    rest = dividend - whole * divisor
    if isinstance(rest, int):
        return whole + rest // divisor
    offset = rest.terms.get(_ONE, 0)
    inner = rest - offset
    atom = inner.atom if isinstance(inner, Size) else None
    if isinstance(atom, Compound) and atom.op == "div":
        numerator, first = atom.operands
        if isinstance(first, int) and first > 0:
            return whole + (numerator + offset * first) // (first * divisor)
    low, high = (b // divisor if math.isfinite(b) else b for b in bounds(rest))
    return whole + Size.of(Compound("div", (rest, divisor), (low, high)))


def _exact_quotient(dividend: Dim, divisor: Dim) -> Dim | None:
    if dividend == divisor:
        return 1
    if divisor == 0:
        return None
    (factors, scale), *others = _terms(divisor).items()
    if others:  # a sum divides its own multiples
        times = _terms(dividend).get(factors, 0) // scale
        return times if divisor * times == dividend else None
    quotient: Terms = {}
    for monomial, coefficient in _terms(dividend).items():
        powers = Counter(dict(monomial))
        if coefficient % scale or any(powers[atom] < power for atom, power in factors):
            return None
        quotient[frozenset((powers - Counter(dict(factors))).items())] = coefficient // scale
    return _dim(quotient)


def minimum(a: Dim, b: Dim) -> Dim:
    if at_most(a, b):
        return a
    return b if at_most(b, a) else _extreme("min", a, b)


def maximum(a: Dim, b: Dim) -> Dim:
    if at_most(a, b):
        return b
    return a if at_most(b, a) else _extreme("max", a, b)


def _extreme(op: str, a: Dim, b: Dim) -> Size:
    pick = min if op == "min" else max
    low, high = map(pick, bounds(a), bounds(b))
    return Size.of(Compound(op, _operands(a, op) | _operands(b, op), (low, high)))


def product(dims: Iterable[Dim]) -> Dim:
    total: Dim = 1
    for dim in dims:
        total = total * dim
    return total


def broadcast(*shapes: tuple[Dim, ...]) -> tuple[Dim, ...]:
    rank = max(map(len, shapes))
    result: list[Dim] = []
    for dims in zip(*((1,) * (rank - len(shape)) + shape for shape in shapes), strict=True):
        distinct = set(dims) - {1}
        fixed = [dim for dim in distinct if isinstance(dim, int)]
        if len(fixed) > 1:
            listed = " and ".join(map(str, shapes))
            raise ShapeMismatch(f"shapes {listed} cannot be broadcast together")
        if fixed or len(distinct) < 2:
            result.append(fixed[0] if fixed else next(iter(distinct), 1))
        else:
            parts = frozenset().union(*(_operands(dim, "broadcast") for dim in distinct))
            result.append(Size.of(Compound("broadcast", parts, (0, math.inf))))
    return tuple(result)


def symbols(dim: Dim) -> Iterator[Symbol]:
    pending, seen = [dim], set()
    while pending:
        for monomial in _terms(pending.pop()):
            for atom, _ in monomial:
                if atom in seen:
                    continue
                seen.add(atom)
                if isinstance(atom, Symbol):
                    yield atom
                else:
                    pending.extend(atom.operands)


def evaluate(dim: Dim, value_of: Callable[[Symbol], int | None]) -> int | None:
    """The size for given values of its symbols, or None if one of them is None."""
    total = 0
    for monomial, term in _terms(dim).items():
        for atom, power in monomial:
            value = value_of(atom) if isinstance(atom, Symbol) else _combined(atom, value_of)
            if value is None:
                return None
            term *= value**power
        total += term
    return total


def _combined(atom: Compound, value_of: Callable[[Symbol], int | None]) -> int | None:
    values = [v for each in atom.operands if (v := evaluate(each, value_of)) is not None]
    if len(values) < len(atom.operands):
        return None
    if atom.op == "div":
        return values[0] // values[1] if values[1] else None
    return (
        min(values) if atom.op == "min" or (atom.op == "broadcast" and 0 in values) else max(values)
    )


def never_shrinks(dim: Dim) -> bool:
    """Whether it is proven not to fall when its symbols, which are lengths, grow."""

    def holds_for(atom: Atom) -> bool:
        if isinstance(atom, Symbol):
            return atom.axis is not None
        if atom.op != "div":
            return all(map(never_shrinks, atom.operands))
        dividend, divisor = atom.operands
        return isinstance(divisor, int) and divisor > 0 and never_shrinks(dividend)

    return all(
        coefficient > 0 and len(monomial) == power == 1 and holds_for(atom)
        for monomial, coefficient in _terms(dim).items()
        for atom, power in monomial
    )


def substituted(dim: Dim, equals: Mapping[Atom, Dim]) -> Dim:
    """`dim` with some of its atoms replaced."""
    if isinstance(dim, int) or not _mentions(dim, equals):
        return dim
    total: Dim = 0
    for monomial, coefficient in dim.terms.items():
        factors = [
            _substituted_atom(atom, equals) for atom, power in monomial for _ in range(power)
        ]
        total = total + product(factors) * coefficient
    return total


def _mentions(dim: Size, atoms: Container[Atom]) -> bool:
    pending, seen = [dim], set()
    while pending:
        for atom in [atom for monomial in pending.pop().terms for atom, _ in monomial]:
            if atom in atoms:
                return True
            if isinstance(atom, Compound) and atom not in seen:
                seen.add(atom)
                pending += [operand for operand in atom.operands if isinstance(operand, Size)]
    return False


def _substituted_atom(atom: Atom, equals: Mapping[Atom, Dim]) -> Dim:
    if atom in equals or isinstance(atom, Symbol):
        return equals.get(atom, Size.of(atom))
    operands = [substituted(operand, equals) for operand in atom.operands]
    if atom.op == "div":
        return Size.of(atom) if operands[1] == 0 else operands[0] // operands[1]
    if atom.op != "broadcast":
        return functools.reduce(minimum if atom.op == "min" else maximum, operands)
    if len({each for each in operands if isinstance(each, int)} - {1}) > 1:
        return Size.of(atom)  # the node fails if it is reached
    return broadcast(*((operand,) for operand in operands))[0]
