"""What a name can hold while a model is evaluated.

- A static value is the Python object itself. Tuples and slices may hold values of any sort.
- A list, dict, set or instance is the object too, but only as an identity: the heap holds its
  contents and attributes.
- A run-time scalar is a `Tensor`, and every ndarray or framework tensor is an `Array`.
- The classes below stand for the rest.
"""

from __future__ import annotations

import collections
import dataclasses
import types
import weakref
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, ClassVar

from ch2o.graph.builder import current
from ch2o.graph.ir import BOOL, Value
from ch2o.interpreter.registry import Definition
from ch2o.pyvalue import PyValue
from ch2o.tensor import PYTHON, SCALAR, Int, Tensor, ops
from ch2o.tensor.core import as_tensor

import gast
import numpy as np

if TYPE_CHECKING:
    from ch2o.interpreter.joins.forms import Form

Flag = bool | Tensor
CONTAINERS = (list, dict, set, collections.deque)
NUMBERS = (bool, int, float)
ATOMS = (*NUMBERS, complex, str, bytes, type(None), type(...), range, np.generic, np.dtype)


class Marker:
    def __init__(self, name: str) -> None:
        self.name = name

    def __repr__(self) -> str:
        return self.name


UNSET = Marker("unset")  # a name or attribute that has no value
DEAD = Marker("dead")  # a value that nothing will read


@dataclasses.dataclass(frozen=True)
class Poison:
    """A value that cannot be known. Using it is refused."""

    cause: str
    way_out: str = ""


UNKNOWN = Poison("")  # the result of something that has been refused already


class Array:
    """An ndarray or framework tensor: a root, whose contents the heap may change, or a view."""

    __slots__ = (
        *("dense", "is_view", "origin", "parent", "read", "root", "seen", "tensor", "write"),
        *("sliced", "writeable", "__weakref__"),
    )

    def __init__(
        self,
        tensor: Tensor,
        dense: bool = True,
        origin: PyValue = None,
        writeable: bool | None = True,
    ) -> None:
        self.tensor = tensor  # the contents when it was made
        self.dense = dense  # surely C-contiguous, so that reshaping it gives a view
        self.sliced = False  # cut from a contiguous array, so what is computed from it is too
        self.origin = origin  # the real object, if it is older than the call
        self.writeable = writeable  # False: a write raises ValueError; None: a write is refused
        self.is_view: Callable[[], Tensor] | None = None  # for a view that is a copy on some runs
        self.root: Array = self
        self.parent: Array | None = None
        self.seen: Value | None = None  # the root's contents that `tensor` was read from
        self.read: Callable[[Tensor], Tensor]
        self.write: Callable[[Tensor, Tensor], Tensor]


@dataclasses.dataclass(frozen=True, eq=False)
class Choice:
    """Values of different types, of which exactly one has a true flag at run time."""

    options: tuple[tuple[Tensor, PyValue], ...]


class Items(tuple[PyValue, ...]):
    """The contents of a list."""


class TupleStandIn(tuple[PyValue, ...]):
    """Stands for a tuple class, `python_type`, that cannot hold run-time values."""

    python_type: ClassVar[type]

    def __init_subclass__(cls) -> None:
        _TUPLE_STAND_INS[cls.python_type] = cls


_CANNOT_BE_MADE = 1 << 7  # Py_TPFLAGS_DISALLOW_INSTANTIATION
_TUPLE_STAND_INS: dict[type, type] = {}


def retuple(cls: type, items: Iterable[PyValue]) -> tuple[PyValue, ...]:
    """A tuple of a given class, made without running the class's own `__new__`."""
    made: PyValue = _TUPLE_STAND_INS.get(cls, cls)
    if made.__flags__ & _CANNOT_BE_MADE:  # as the class of `sys.version_info`
        return tuple(items)
    is_struct_sequence = hasattr(made, "n_sequence_fields")
    result: tuple[PyValue, ...] = made(items) if is_struct_sequence else tuple.__new__(made, items)
    return result


class Entries(dict[PyValue, PyValue]):
    """The contents of a dict. It is never changed."""


@dataclasses.dataclass(frozen=True, eq=False)
class Series:
    """A tuple, or the contents of a list, whose length is known only at run time.

    Each slot of the elements' form is a column: an ONNX sequence of `stored` items. Elements that
    were appended since stay in `tail` for as long as possible, where they keep their identity.

    If the container is `Entries`, it is the contents of a dict, as pairs of key and value.
    """

    container: type
    element: Form
    columns: tuple[Value, ...]
    stored: Int
    cell: object  # stands for the stored elements in questions of aliasing
    tail: tuple[PyValue, ...] = ()
    # Series with the same `order` have the same objects in the positions that both have.
    order: object = dataclasses.field(default_factory=object)


class Attributes:
    """Holds the attributes of a record, in its field `own`, and so gives the record an identity."""


class Record:
    """An immutable dataclass of values, which stands for an instance of `python_type`."""

    python_type: ClassVar[type]


@dataclasses.dataclass(frozen=True, eq=False)
class Closure(Record):
    """A function that was defined by the code under evaluation."""

    python_type = types.FunctionType
    node: gast.AST
    frame: PyValue  # a Frame, or a Choice of them after a join
    defaults: tuple[PyValue, ...]
    keyword_defaults: Entries
    own: Attributes


@dataclasses.dataclass(frozen=True, eq=False)
class Bound(Record):
    python_type = types.MethodType
    function: PyValue
    instance: PyValue


@dataclasses.dataclass(frozen=True, eq=False)
class Defined(Record):
    """A member of a class, with the definition that a library gives it."""

    python_type = types.MethodDescriptorType
    native: PyValue
    definition: Definition
    name: str


@dataclasses.dataclass(frozen=True, eq=False)
class Super(Record):
    python_type = super
    after: type
    instance: PyValue


@dataclasses.dataclass(frozen=True, eq=False)
class Range(Record):
    python_type = range
    start: Int
    stop: Int
    step: Int


@dataclasses.dataclass(frozen=True, eq=False)
class Namespace(Record):
    """An object's `__dict__`."""

    python_type = dict
    owner: PyValue


@dataclasses.dataclass(frozen=True, eq=False)
class WeakProxy(Record):
    python_type = weakref.ProxyType
    reference: weakref.ref[PyValue]

    @classmethod
    def of(cls, real: PyValue) -> WeakProxy | Poison:
        try:
            return cls(weakref.ref(real.__repr__.__self__))  # a method of the referent
        except (ReferenceError, AttributeError):
            return Poison("what this weak proxy refers to cannot be found")


@dataclasses.dataclass(frozen=True, eq=False)
class Text(Record):
    """A string made of run-time values. It serves as a message, or as a name if they are pinned."""

    python_type = str
    template: str  # for messages
    make: Callable[..., str]
    operands: tuple[PyValue, ...]


@dataclasses.dataclass(frozen=True, eq=False)
class Label(Record):
    """One of many static strings, which are all different. See `objects/labels.py`."""

    python_type = str
    texts: tuple[str, ...]  # of one class, which may be NumPy's
    index: Tensor  # from 0, and always in range

    def looked_up(self, table: Iterable[PyValue]) -> Tensor:
        """Its own among some numbers, of which there is one for each text."""
        return ops.take(as_tensor(np.array(list(table))), self.index, 0).of_kind(PYTHON)


def type_of(value: PyValue) -> type:
    """The class of the Python object that a value stands for."""
    if isinstance(value, Array):
        return value.tensor.kind
    if isinstance(value, Label):
        return type(value.texts[0])
    if isinstance(value, Tensor | Record | TupleStandIn):
        return value.python_type
    return tuple if isinstance(value, Series | Items) else type(value)


def holder_of(value: PyValue) -> PyValue:
    """The object that has a value's attributes and identity."""
    return vars(value).get("own", value) if isinstance(value, Record) else value


def real_of(value: PyValue) -> PyValue:
    """The real object behind an array that is older than the call."""
    return value.origin if isinstance(value, Array) and value.origin is not None else value


def from_tensor(value: PyValue) -> PyValue:
    """A scalar whose value is known becomes the plain number."""
    if isinstance(value, Tensor) and value.const is not None and value.kind in (PYTHON, SCALAR):
        return value.const.item() if value.kind is PYTHON else value.const[()]
    return value


def narrow(value: PyValue) -> PyValue:
    """The value, given what is known about flags where the graph now stands."""
    if isinstance(value, Choice):
        builder = current()
        possible = []
        for flag, option in value.options:
            truth = builder.truth(flag.value)
            if truth:
                return narrow(option)
            if truth is None:
                possible.append((flag, option))
        if len(possible) < 2:  # with none, this code is unreachable
            return narrow((possible or value.options)[0][1])
        return value if len(possible) == len(value.options) else Choice(tuple(possible))
    if isinstance(value, Tensor) and value.kind is PYTHON and value.dtype == BOOL:
        truth = current().truth(value.value)
        return value if truth is None else truth
    return value


def identical(a: PyValue, b: PyValue) -> bool:
    """Whether two values are surely interchangeable."""
    if a is b:
        return True
    if type(a) is not type(b):
        return False
    if isinstance(a, Tensor):
        return a.value is b.value and a.kind is b.kind
    if isinstance(a, frozenset):
        return bool(a == b)
    return isinstance(a, ATOMS) and repr(a) == repr(b)  # `==` confuses 0.0 and -0.0
