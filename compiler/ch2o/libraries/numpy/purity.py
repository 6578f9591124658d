"""Which of NumPy's callables may run at compile time, when their arguments are static."""

from __future__ import annotations

import functools
from collections.abc import Iterator

from ch2o.interpreter.registry import pure

import numpy as np

_IMPURE_FUNCTIONS = frozenset(
    # Files, printing and global state.
    """
    DataSource disp errstate fromfile fromregex genfromtxt get_include get_printoptions getbufsize
    geterr geterrcall geterrobj info load loadtxt lookfor memmap printoptions recfromcsv recfromtxt
    safe_eval save savetxt savez savez_compressed set_numeric_ops set_printoptions
    set_string_function setbufsize seterr seterrcall seterrobj show_config show_runtime source test
    who add_docstring add_newdoc add_newdoc_ufunc deprecate deprecate_with_doc
    """.split()
    # They call the user's code, or are iterators.
    + """
    apply_along_axis apply_over_axes fromfunction fromiter frompyfunc mask_indices piecewise
    vectorize broadcast flatiter ndenumerate ndindex nditer nested_iters
    """.split()
    # They depend on what is in memory, or where.
    + "byte_bounds empty empty_like may_share_memory ndarray recarray shares_memory".split()
)
_IMPURE_METHODS = frozenset(
    """
    __delitem__ __init__ __iter__ __new__ __setstate__ byteswap dump itemset resize setfield
    setflags tofile
    """.split()
)


def _candidates() -> Iterator[object]:
    for module in (np, np.linalg, np.fft, np.lib.stride_tricks, np.emath):
        for name, value in vars(module).items():
            owner = getattr(value, "__module__", None) or type(value).__module__
            is_own = owner.startswith(("numpy", "ch2o"))
            if is_own and not name.startswith("_") and name not in _IMPURE_FUNCTIONS:
                yield value
    for owner in {*np.ndarray.__mro__, np.ufunc, np.dtype, *_scalar_classes(np.generic)} - {object}:
        yield from (value for name, value in vars(owner).items() if name not in _IMPURE_METHODS)
    for indexer in (np.r_, np.mgrid, np.s_):
        yield type(indexer).__getitem__


def _scalar_classes(base: type) -> Iterator[type]:
    yield base
    subclasses: list[type] = base.__subclasses__()
    for subclass in subclasses:
        yield from _scalar_classes(subclass)


@functools.cache
def _pure_callables() -> dict[int, object]:
    return {id(each): each for each in _candidates() if callable(each)}


@pure
def is_pure(function: object) -> bool:
    """A function that writes to an argument counts: it has a rule that says so."""
    if isinstance(function, np.ufunc):
        return not function.__name__.endswith("(vectorized)")
    return id(function) in _pure_callables()
