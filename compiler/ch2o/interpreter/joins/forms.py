"""The structure that values share where paths meet.

A *form* says which parts of a value are static, and lays the rest out as a row of *slots*: the
graph values that cross an `If` or a `Loop`. `join` finds the narrowest form that fits them all:

    ("a", 1) and ("a", 2)      Group(Fixed("a"), Leaf(int))         slots: an int
    None and x                 Union(Fixed(None), Leaf(float32))    slots: a flag, a tensor
    [x] and [x, y]             a list whose contents are Many       slots: a sequence, a length

Forms of one *sort* are joined part by part, and different sorts become the options of a `Union`.
Sizes are no part of a form. Its *cells* are the mutable objects that are made anew on the far side.
A cell that has `sites` is tracked, and its last slots hold its identity.
"""

from __future__ import annotations

import dataclasses
import functools
import itertools
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import NamedTuple

from ch2o.graph.ir import BOOL, INT64
from ch2o.interpreter.state.frames import Frame
from ch2o.interpreter.state.identities import Sites
from ch2o.interpreter.state.values import (
    ATOMS,
    NUMBERS,
    UNSET,
    Array,
    Entries,
    Items,
    Poison,
    identical,
)
from ch2o.pyvalue import PyValue
from ch2o.tensor import PYTHON, SCALAR
from ch2o.tensor.core import PYTHON_TYPES

import gast
import numpy as np

MOST_OPTIONS = 64
_MOST_LENGTHS = 3
_MOST_NEW_TEXTS = 2048  # in one join, since a string that is built in branches doubles at each


class Slot(NamedTuple):
    dtype: np.dtype
    rank: int
    sequence: bool = False

    @property
    def is_ragged(self) -> bool:
        return self.sequence and self.rank > 0


NUMBER, _POSITIONS = Slot(INT64, 0), Slot(INT64, 1)


class Form:
    @property
    def sort(self) -> Hashable:
        """Forms of one sort join without a choice between them."""
        return self

    @property
    def children(self) -> Sequence[Form]:
        return ()

    @property
    def inside(self) -> Sequence[Form]:
        """Its children, or the element of a series."""
        return self.children

    @functools.cached_property
    def slots(self) -> list[Slot]:
        return [slot for child in self.children for slot in child.slots]

    @functools.cached_property
    def cells(self) -> int:
        return sum(child.cells for child in self.children)


class Nothing(Form):
    """Of a value that is never read."""


NOTHING = Nothing()


@dataclasses.dataclass(frozen=True)
class Broken(Form):
    poison: Poison


@dataclasses.dataclass(frozen=True)
class Leaf(Form):
    kind: type
    dtype: np.dtype
    rank: int
    mutable: bool = False
    dense: bool = True
    writeable: bool | None = True
    sites: Sites = frozenset()

    @property
    def sort(self) -> Hashable:
        return self.kind, self.dtype, self.rank

    @functools.cached_property
    def slots(self) -> list[Slot]:
        identity = [NUMBER, NUMBER, _POSITIONS] if self.sites else []
        return [Slot(self.dtype, self.rank), *identity]

    @functools.cached_property
    def cells(self) -> int:
        return int(self.mutable)

    def __str__(self) -> str:
        if self.kind is PYTHON:
            return f"a Python {PYTHON_TYPES[self.dtype].__name__}"
        return f"{self.dtype}[{', '.join('?' * self.rank)}]"


@dataclasses.dataclass(frozen=True, eq=False)
class Fixed(Form):
    """One static value or one object. `loosen` gives the form of others like it."""

    value: PyValue
    loosen: Callable[[], Form] | None = None
    like: Leaf | None = None  # for numbers and arrays, which never need a choice

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Fixed) and identical(self.value, other.value)

    def __hash__(self) -> int:
        if isinstance(self.value, str):  # of which there may be thousands
            return hash(self.value)
        return hash(
            type(self.value) if isinstance(self.value, (*ATOMS, frozenset)) else id(self.value)
        )

    @property
    def sort(self) -> Hashable:
        return self.like.sort if self.like else self

    def __str__(self) -> str:
        if self.like:
            return str(self.like)
        return repr(self.value) if isinstance(self.value, ATOMS) else type(self.value).__name__


@dataclasses.dataclass(frozen=True)
class Labels(Form):
    """Strings, too many to have a flag each. The slot is a position among them."""

    texts: tuple[str, ...]

    @property
    def sort(self) -> Hashable:
        return type(self.texts[0])

    @functools.cached_property
    def slots(self) -> list[Slot]:
        return [Slot(INT64, 0)]

    @functools.cached_property
    def positions(self) -> dict[str, int]:
        return {text: i for i, text in enumerate(self.texts)}

    def __str__(self) -> str:
        return f"one of {len(self.texts)} strings"


@dataclasses.dataclass(frozen=True)
class Group(Form):
    """A tuple, slice or record, or the contents of a list or dict.

    `keys` are those of a dict, or the code that a record refers to: closures of different `def`s
    are different sorts.
    """

    cls: type
    parts: tuple[Form, ...]
    keys: tuple[PyValue, ...] = ()

    @property
    def sort(self) -> Hashable:
        return self.cls, len(self.parts), tuple(map(Fixed, self.keys))

    @property
    def children(self) -> Sequence[Form]:
        return self.parts

    def __str__(self) -> str:
        if self.cls is Entries:
            return f"a dict with the keys {list(self.keys)}"
        return f"a {'list' if self.cls is Items else self.cls.__name__} of {len(self.parts)}"


@dataclasses.dataclass(frozen=True)
class Instance(Form):
    """A list, dict or other object, with its places in the heap."""

    cls: type
    keys: tuple[Hashable, ...]
    parts: tuple[Form, ...]
    sites: Sites = dataclasses.field(default=frozenset(), kw_only=True)

    @property
    def sort(self) -> Hashable:
        return self.cls

    @property
    def children(self) -> Sequence[Form]:
        return self.parts

    @functools.cached_property
    def slots(self) -> list[Slot]:
        return [slot for part in self.parts for slot in part.slots] + [NUMBER] * bool(self.sites)

    @functools.cached_property
    def cells(self) -> int:
        return 1 + sum(part.cells for part in self.parts)

    def __str__(self) -> str:
        return f"a {self.cls.__name__}"


@dataclasses.dataclass(frozen=True)
class Captured(Instance):
    """The frame of a call that has returned: its parent, then the variables that closures see."""

    code: Hashable
    like: Frame = dataclasses.field(compare=False)

    @property
    def sort(self) -> Hashable:
        return self.code, self.parts[0].sort

    def __str__(self) -> str:
        return f"the variables of `{self.like.title}`"


@dataclasses.dataclass(frozen=True)
class Enclosing(Form):
    """Within a `Captured`, its own frame: an inner function may see itself, or its sibling."""

    node: gast.AST


@dataclasses.dataclass(frozen=True)
class Many(Form):
    """Of a `Series`: its columns, then its length."""

    cls: type
    element: Form
    order: object = None  # that of every series of this form, if they share one

    @property
    def sort(self) -> Hashable:
        return Many, self.cls

    @property
    def inside(self) -> Sequence[Form]:
        return [self.element]

    @functools.cached_property
    def slots(self) -> list[Slot]:
        columns = [slot._replace(sequence=True) for slot in row_of(self.element)]
        return [*columns, Slot(INT64, 0)]

    @functools.cached_property
    def cells(self) -> int:
        return min(self.element.cells, 1)  # one stands for all the mutable elements

    def __str__(self) -> str:
        if self.cls is Entries:
            return "a dict with any keys"
        return f"a {'list' if self.cls is Items else 'tuple'} of any length"


@dataclasses.dataclass(frozen=True)
class Union(Form):
    """A flag for each option but the last, then their slots. Leaves of one type share theirs."""

    options: tuple[Form, ...]

    @property
    def children(self) -> Sequence[Form]:
        return self.options

    @functools.cached_property
    def offsets(self) -> list[int]:
        """Where each option's slots start."""
        starts: dict[Hashable, int] = {}
        offsets, end = [], len(self.options) - 1
        for position, option in enumerate(self.options):
            key = tuple(option.slots) if isinstance(option, Leaf) else position
            if key not in starts:
                starts[key], end = end, end + len(option.slots)
            offsets.append(starts[key])
        return offsets

    @functools.cached_property
    def slots(self) -> list[Slot]:
        slots = [Slot(BOOL, 0)] * (len(self.options) - 1)
        for option, offset in zip(self.options, self.offsets):
            slots[offset : offset + len(option.slots)] = option.slots
        return slots


def row_of(element: Form) -> list[Slot]:
    """The tensors that a series keeps for each element, since ONNX cannot nest sequences.

    An inner sequence is flattened to a vector. If it held arrays, a matrix of their shapes follows.
    """
    flat = [Slot(slot.dtype, 1) if slot.sequence else slot for slot in element.slots]
    return flat + [Slot(INT64, 2) for slot in element.slots if slot.is_ragged]


def options_of(form: Form) -> Sequence[Form]:
    return form.options if isinstance(form, Union) else () if form is NOTHING else (form,)


def join(*forms: Form) -> Form:
    """The narrowest form that fits the values of all."""
    options = list(dict.fromkeys(option for form in forms for option in options_of(form)))
    if len(options) < 2:
        return options[0] if options else NOTHING
    remade = {option.cls for option in options if isinstance(option, Instance)}
    options = [
        o.loosen() if isinstance(o, Fixed) and o.loosen and type(o.value) in remade else o
        for o in options
    ]
    # An array and a Variable of one type then share a slot, and so the nodes that read it.
    arrays = [o.slots for o in options if isinstance(o, Leaf) and o.rank]
    options = [
        o.loosen() if isinstance(o, Fixed) and o.loosen and o.like and o.like.slots in arrays else o
        for o in options
    ]
    options = _merge_keys(_merge_texts(_merge_texts(options, str), np.str_))
    groups: dict[Hashable, list[Form]] = {}
    for option in _merge_lengths(_merge_lengths(options, Items), tuple):
        groups.setdefault(option.sort, []).append(option)
    joined = [_join_sort(group) for group in groups.values()]
    if broken := next((each for each in joined if isinstance(each, Broken)), None):
        return broken
    if len(joined) > MOST_OPTIONS:
        return Broken(Poison(f"this value has more than {MOST_OPTIONS} possible types here"))
    return joined[0] if len(joined) == 1 else Union(tuple(joined))


def _join_sort(forms: list[Form]) -> Form:
    first = forms[0]
    if all(form == first for form in forms):
        return first
    if isinstance(first, Group):
        columns = zip(*(form.children for form in forms))
        return dataclasses.replace(first, parts=tuple(join(*column) for column in columns))
    if isinstance(first, Many):
        runs = [form for form in forms if isinstance(form, Many)]
        order = first.order if all(run.order is first.order for run in runs) else None
        return many(first.cls, [run.element for run in runs], order)
    if isinstance(first, Instance):
        tables = [dict(zip(form.keys, form.parts)) for form in forms if isinstance(form, Instance)]
        keys = tuple(dict.fromkeys(key for table in tables for key in table))
        parts = [join(*(table.get(key, Fixed(UNSET)) for table in tables)) for key in keys]
        return dataclasses.replace(first, keys=keys, parts=tuple(parts), sites=_sites(forms))
    loose = [form.loosen() if isinstance(form, Fixed) and form.loosen else form for form in forms]
    leaves = [form for form in loose if isinstance(form, Leaf)]
    if broken := next((form for form in loose if isinstance(form, Broken)), None):
        return broken
    writeable = leaves[0].writeable if len({leaf.writeable for leaf in leaves}) == 1 else None
    dense = all(leaf.dense for leaf in leaves)
    return dataclasses.replace(leaves[0], dense=dense, writeable=writeable, sites=_sites(leaves))


def _sites(forms: Sequence[Form]) -> Sites:
    return frozenset().union(*(form.sites for form in forms if isinstance(form, Leaf | Instance)))


def _merge_lengths(options: list[Form], cls: type) -> list[Form]:
    """Turn tuples or lists of several lengths into one series, unless a choice serves better."""
    runs = [o for o in options if isinstance(o, Group | Many) and o.cls is cls]
    lengths = {len(run.parts) if isinstance(run, Group) else None for run in runs}
    if len(lengths) < 2:
        return options
    elements = [e for run in runs for e in (run.parts if isinstance(run, Group) else [run.element])]
    merged = many(cls, elements)
    layouts = {tuple(loosened(element).slots) for element in elements}
    uniform = isinstance(merged, Many) and len(layouts) == 1 and () not in layouts
    if None not in lengths and len(lengths) <= _MOST_LENGTHS and not (cls is Items and uniform):
        return options
    return [merged if option is runs[0] else option for option in options if option not in runs[1:]]


def _merge_texts(options: list[Form], cls: type) -> list[Form]:
    """Turn strings into labels, if some are labels already or there are too many for a choice."""
    tables = [o.texts for o in options if isinstance(o, Labels) and o.sort is cls]
    strings = dict.fromkeys(o for o in options if isinstance(o, Fixed) and type(o.value) is cls)
    if not tables and not (len(options) > MOST_OPTIONS and len(strings) > 1):
        return options
    texts = dict.fromkeys([*itertools.chain(*tables), *(each.value for each in strings)])
    if len(tables) > 1 and len(texts) > max(map(len, tables)) + _MOST_NEW_TEXTS:
        return [Broken(Poison("this text has too many possible values here"))]
    merged = Labels(tuple(texts))
    return list(dict.fromkeys(merged if o in strings or o.sort is cls else o for o in options))


def _merge_keys(options: list[Form]) -> list[Form]:
    """Turn the contents of dicts into one series of pairs, on the same terms."""
    runs = [o for o in options if isinstance(o, Many) and o.cls is Entries]
    tables = [o for o in options if isinstance(o, Group) and o.cls is Entries]
    if not runs and len({table.sort for table in tables}) <= MOST_OPTIONS:
        return options
    tables = [table for table in tables if all(map(is_plain_key, table.keys))]
    pairs = [Group(tuple, (_of_key(k), part)) for t in tables for k, part in zip(t.keys, t.parts)]
    if not tables:
        return options
    merged = many(Entries, [*(run.element for run in runs), *pairs])
    return list(dict.fromkeys(merged if o in runs or o in tables else o for o in options))


def is_plain_key(key: PyValue) -> bool:
    """Whether a static key is compared by its value alone, so that a series can hold it."""
    if isinstance(key, tuple):
        return all(map(is_plain_key, key))
    return key is None or type(key) in (str, bytes) or bool(number_leaf(key) and key == key)


def _of_key(key: PyValue) -> Form:
    if isinstance(key, tuple):
        return Group(type(key), tuple(map(_of_key, key)))
    return number_leaf(key) or Fixed(key)


def number_leaf(value: PyValue) -> Leaf | None:
    if type(value) in (*NUMBERS, complex):
        fits = not isinstance(value, int) or -(2**63) <= value < 2**63
        dtype = np.dtype(INT64 if type(value) is int else type(value))
        return Leaf(PYTHON, dtype, 0) if fits else None
    if isinstance(value, np.generic) and value.dtype.kind in "biufc":
        return Leaf(SCALAR, value.dtype, 0)
    return None


def many(cls: type, elements: Sequence[Form], order: object = None) -> Form:
    element = join(*map(loosened, elements))
    return broken_part(element) or Many(cls, element, order)


def loosened(form: Form) -> Form:
    """The form with a slot for each number and array, even one that is static here."""
    if isinstance(form, Fixed) and form.loosen:
        return loosened(form.loosen())
    if isinstance(form, Group | Instance):
        return dataclasses.replace(form, parts=tuple(map(loosened, form.parts)))
    return join(*map(loosened, form.options)) if isinstance(form, Union) else form


def _class_of_cell(form: Leaf | Instance) -> type | None:
    return form.cls if isinstance(form, Instance) else Array if form.mutable else None


class Held(NamedTuple):
    """A mutable object in a form. If it has sites, two positions in the form's slots follow."""

    cls: type
    form: Leaf | Instance
    number: int
    memory: int


def objects_in(form: Form, start: int = 0) -> Iterator[Held]:
    """Those that are made anew, in a series too. The form's slots begin at `start`."""
    if isinstance(form, Leaf) and form.mutable:
        yield Held(Array, form, start + 1, start + 2)
    elif isinstance(form, Instance):
        yield Held(form.cls, form, *[start + len(form.slots) - 1] * 2)
    parts = form.inside
    in_a_row = itertools.accumulate((len(part.slots) for part in parts), initial=0)
    for part, offset in zip(parts, form.offsets if isinstance(form, Union) else in_a_row):
        if part.cells:
            yield from objects_in(part, start + offset)


def with_sites(form: Form, sites_for: Callable[[type, Sites], Sites]) -> Form:
    """`sites_for` is given each object's class and present sites."""
    if not form.cells:
        return form
    inner = tuple(with_sites(child, sites_for) for child in form.children)
    if isinstance(form, Leaf | Instance) and (cls := _class_of_cell(form)):
        form = dataclasses.replace(form, sites=sites_for(cls, form.sites))
    if isinstance(form, Many):
        return dataclasses.replace(form, element=with_sites(form.element, sites_for))
    if isinstance(form, Group | Instance):
        return dataclasses.replace(form, parts=inner)
    return Union(inner) if isinstance(form, Union) else form


def anonymous(form: Form) -> Form:
    """The form with no slots for identities."""
    is_tracked = any(each.form.sites for each in objects_in(form))
    return with_sites(form, lambda cls, sites: frozenset()) if is_tracked else form


def broken_part(form: Form) -> Broken | None:
    if isinstance(form, Broken):
        return form
    return next(filter(None, map(broken_part, form.children)), None)
