"""Attributes, descriptors, operator methods, namespaces and dicts."""

import collections
import dataclasses
import functools
import json
import types
import typing

import pytest

from language.programs import Programs, calls_of, vec
from support import assert_matches, refusal

program = Programs()


class Plain:
    shared = 10

    def __init__(self, **attributes):
        for name, value in attributes.items():
            setattr(self, name, value)

    def method(self):
        return self.shared


@program
def vars_lists_attributes_that_hide_the_class(n):
    return dict(vars(Plain(a=n, shared=2)))


@program
def deleted_attribute_goes_last(n):
    box = Plain(a=n, b=2, c=3)
    del box.a
    box.a = 4
    box.d = 5
    return list(vars(box).values())


@program
def attribute_set_on_a_path_that_returns(n):
    box = Plain()
    if n > 2:
        box.b = 1
        return [0, 0]
    box.a, box.b = 2, 3
    return list(box.__dict__.values())


@program
def namespace_is_live(n):
    box = Plain(a=1)
    own = vars(box)
    box.b = n
    own.update(c=3)
    if n:
        del own["a"]
    return len(own), own["b"], box.c, getattr(box, "a", -1), len(json.dumps(vars(Plain(z=1))))


@program
def namespace_of_one_of_two_objects(n):
    a, b = Plain(v=1), Plain(v=2)
    vars(a if n > 1 else b).update(v=n)
    return a.v, b.v


class Mixed(Plain):
    __slots__ = ("fast",)


@program
def slots_are_not_in_the_namespace(n):
    box = Mixed(slow=2)
    if n > 0:
        box.fast = n
    return len(vars(box)), "fast" in vars(box), getattr(box, "fast", -1), hasattr(box, "fast")


class Fields(dict):
    def __init__(self, **items):
        super().__init__(**items)
        self.__dict__ = self


SETTINGS = Fields(rate=2)


@program
def dict_that_is_its_own_namespace(n):
    made = Fields(a=n)
    made.b = 2
    made["c"] = SETTINGS.rate
    return made.a, made["b"], made.c, len(made)


class ByItem(dict):
    __getattr__, __setattr__ = dict.get, dict.__setitem__


@program
def hooks_that_are_built_in_methods(n):
    made = ByItem()
    made.a = n
    return made["a"], made.a, made.absent is None


class Fallback:
    @property
    def broken(self):
        return self.data.absent

    data = ()

    def __getattr__(self, name):
        if name == "nothing":
            raise AttributeError(name)
        return len(name)


class Intercepting(Fallback):
    def __getattribute__(self, name):
        return (
            1 + super().__getattribute__(name) if name == "seen" else super().__getattribute__(name)
        )


@program
def getattr_is_asked_when_a_property_or_a_hook_fails(n):
    hooked = Intercepting()
    hooked.seen = n
    return Fallback().broken, hooked.seen, hooked.other, getattr(hooked, "nothing", n)


class Doubling(property):
    def __get__(self, instance, cls=None):
        return 2 * self.fget(instance)


class OnlySets:
    def __set__(self, instance, value):
        instance.__dict__["checked"] = abs(value)


class Described:
    checked = OnlySets()

    @Doubling
    def twice(self):
        return self.checked

    @functools.cached_property
    def first(self):
        return self.checked


@program
def descriptors(n):
    box = Described()
    box.checked = n
    early = box.first if n > 1 else 0
    box.checked = 7
    return box.twice, early, box.first


@program
def descriptor_of_a_local_class(n):
    class Shifted:
        def __set__(self, instance, value):
            instance.held = value + 1

        def __get__(self, instance, cls):
            return instance.held

    class Owner:
        value = Shifted()

    box = Owner()
    box.value = n
    return box.value


@program
def method_of_a_class_chosen_at_run_time(n):
    class Local(Plain):
        pass

    if n > 1:
        Local.method, Local.extra = Fallback.__init__, 1
        Local.method = Plain.method
        Local.shared = n
    return Local().method(), getattr(Local, "extra", 0), "shared" in vars(Local)


class Left:
    def __init__(self, n):
        self.n = n

    def __add__(self, other):
        return 1 if self.n > 0 else NotImplemented

    def __radd__(self, other):
        return 2

    def __eq__(self, other):
        return NotImplemented


class Inheriting(Left):
    pass


class Overriding(Left):
    def __radd__(self, other):
        return 3

    def __ne__(self, other):
        return 4


@program
def reflected_methods(n):
    return Left(n) + Inheriting(0), Left(n) + Overriding(0)


class Unequal:
    def __ne__(self, other):
        return 5


@program
def inequality_asks_the_other_side(n):
    return Left(n) != Unequal(), Left(n) != Left(n), Left(n) == Left(n)


class Loud(int):
    def __add__(self, other):
        return int(self) + other + self.bonus


LOUD = Loud(3)


@program
def subclass_of_int_reads_the_heap(n):
    LOUD.bonus = n
    return LOUD + 1


class Sloppy:
    def __init__(self, x):
        self.x = x

    def __bool__(self):
        return True if len(self.x) > 1 else self.x.sum() > 0


@program
def bool_must_give_a_bool(x):
    return 1 if Sloppy(x) else 0


@program
def bound_methods_compare_by_value(n):
    a, b = Plain(), Plain()
    return a.method == a.method, a.method != b.method, len(a.method.__name__) + n


class Even(type):
    def __instancecheck__(cls, value):
        return getattr(value, "n", 1) % 2 == 0


class HasEven(metaclass=Even):
    def __class_getitem__(cls, key):
        return key + 1


@program
def checks_of_a_metaclass(n):
    return isinstance(Plain(n=n), (str, HasEven)), isinstance(n, int | None), HasEven[n]


class Recording(collections.OrderedDict):
    def __setitem__(self, key, value):
        super().__setitem__(key, value * 2)


class Masked(dict):
    def __getitem__(self, key):
        return -1

    def __setitem__(self, key, value):
        raise KeyError(key)


@program
def subclasses_of_dicts_are_asked_where_python_asks(n):
    ordered, masked = Recording(a=n), Masked(a=n)
    ordered.update({"b": 1})
    ordered.setdefault("c", 2)
    return dict(ordered), dict(masked), masked.copy(), masked == {"a": n}, dict(ordered.copy())


@program
def ordered_dicts(n):
    a, b = collections.OrderedDict(p=n, q=1, r=2), collections.OrderedDict(q=1, r=2, p=n)
    before = a == b, a != b, a == dict(b)
    a.move_to_end("p")
    b.move_to_end("r", last=False)
    return before, a == b, list(b.values()), a.popitem(last=False)[1], dict({"z": 0} | a)


@program
def read_only_view_of_a_dict(n):
    items = {"a": 1}
    view = types.MappingProxyType(items)
    items["b"] = n
    return view["b"], len(view), "a" in view, dict(view), Plain.__dict__.get("shared")


@program
def dict_grows_on_its_last_trip(n):
    plain, ordered = {"a": 1}, collections.OrderedDict(a=1)
    for items in (ordered, plain) if n == 1 else (ordered,):
        for _ in items:
            items["b"] = 2
    return len(ordered)


@program
def dict_grows_between_two_steps(n):
    items = {"a": 1, "b": n}
    values = iter(items.values())
    next(values)
    if n == 1:
        items["c"] = 2
    return next(values)


@program
def dicts_whose_keys_depend_on_the_run(n, flag):
    items, box = {"a": 1, "b": 2} if n > 1 else {"b": 3, "c": 4}, Plain()
    setattr(box, "p", 1) if flag else setattr(box, "q", 2)
    return [*(items if n % 2 else {"x": 5, "y": 6}).values(), *map(ord, vars(box))]


@program
def views_of_dicts(n):
    items = {"a": 1}
    is_a_set = isinstance(items.values(), collections.abc.Set)
    return is_a_set, n in items.values(), items.items() <= {"a": 1, "b": 2}.items()


class Bare:
    pass


@program
def object_takes_no_arguments(n):
    same = types.SimpleNamespace(a=n) == types.SimpleNamespace(a=3)
    return Bare(n) is None if n == 1 else same


def logged(function):
    @functools.wraps(function)
    def wrapper(self, *args, **keywords):
        function(self, *args, **keywords)

    return wrapper


@dataclasses.dataclass
class Wrapped:
    value: int
    scale: int = 3
    unset: int = dataclasses.field(default=5, init=False)


Wrapped.__init__ = logged(Wrapped.__init__)


@program
def dataclass_with_a_wrapped_init(n):
    made = dataclasses.replace(Wrapped(n), scale=4)
    return dict(vars(made)), dataclasses.asdict(made)


@program
def wraps_copies_names_and_attributes(n):
    def inner():
        """Text."""

    inner.weight = n
    outer = logged(inner)
    if n > 1:
        outer.weight += 1
    return len(outer.__name__), len(outer.__doc__), outer.weight, outer.__wrapped__ is inner


test_matches_python = program.test()


class Listing:
    def __call__(self, x):
        known = len(vars(self))
        self.last = 1
        return x + known


class Counting:
    def __call__(self, x):
        cls = type(self)
        known = hasattr(cls, "marked")
        cls.marked = True
        return x + known


def test_an_attribute_that_one_call_adds_is_listed_by_the_next():
    assert_matches(Listing(), *[[vec(1)]] * 3, stateful=True)


def test_a_member_that_one_call_adds_is_found_by_the_next():
    assert_matches(type("Fresh", (Counting,), {})(), *[[vec(1)]] * 3, stateful=True)


def order_depends_on_the_run(n):
    box = Plain()
    if n:
        box.a = 1
    box.b, box.a = 2, 3
    return list(vars(box).values())


def paths_set_attributes_in_other_orders(n):
    return list(vars(Plain(a=1, b=2) if n else Plain(b=3, a=4)).values())


class Hashed(Plain):
    def __hash__(self):
        return self.a


HASHED = Hashed(a=1)


def key_has_changed(n):
    HASHED.a = n
    return HASHED in {1: 2}


class Finalised:
    def __del__(self):
        OLD.a = 2


def object_has_a_finaliser(n):
    Finalised()
    return OLD.a


def key_is_one_of_two_objects(n):
    known = Plain()
    return (known if n else Plain()) in {known: 1}


OLD = Plain(a=1)
ITS_DICT = vars(OLD)


def dict_is_also_a_namespace(n):
    OLD.a = n
    return ITS_DICT["a"]


def changes_a_default(n):
    logged.__defaults__ = (n,)


@typing.runtime_checkable
class Sized(typing.Protocol):
    size: int


def checks_a_protocol_with_data(n):
    return isinstance(Plain(size=n), Sized)


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (order_depends_on_the_run, "order of this object's attributes"),
        (paths_set_attributes_in_other_orders, "order of this object's attributes"),
        (key_has_changed, "its own `__hash__`"),
        (object_has_a_finaliser, "__del__"),
        (key_is_one_of_two_objects, "which object this key is"),
        (dict_is_also_a_namespace, "under another name"),
        (changes_a_default, "__defaults__"),
        (checks_a_protocol_with_data, "protocol"),
    ],
)
def test_refused(function, cause):
    assert cause in refusal(function, calls_of(function)[0])
