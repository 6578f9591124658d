"""Turns `--input` options into the arguments of a call."""

from __future__ import annotations

import ast
import dataclasses
import inspect
import re
import unicodedata
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from ch2o.archives import BadFile, open_archive, read_npy
from ch2o.cli.console import Failure, UsageError
from ch2o.framework import FRAMEWORKS
from ch2o.pyvalue import PyValue
from ch2o.testing.native import Arguments

import numpy as np

if TYPE_CHECKING:
    from ch2o.cli.spec import Namespace

_DTYPES = ["bool", "float16", "float32", "float64"]
_DTYPES += [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
_WORDS = {"true": True, "false": False, "none": None}
_FORMS = "float32[1,3,224,224], int32([4, 2]), x.npy, batch.npz:x, 0.5, \"'text'\", or a [list]"

_NAMED = re.compile(r"\s*([^\W\d]\w*)\s*=(.*)", re.DOTALL)
_FILE = re.compile(r"(.+\.np([yz]))(?::(.+))?", re.IGNORECASE)
_RANDOM_ARRAY = re.compile(r"(\w+)\s*\[(.*)\]", re.DOTALL)
_GIVEN_ARRAY = re.compile(r"(\w+)\s*(\(.*\))", re.DOTALL)
_WRAPPED = re.compile(r"(variable|tensor)\s*(\(.*\))", re.DOTALL | re.IGNORECASE)
_TOKEN = re.compile(r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|.""", re.DOTALL)


class Call(NamedTuple):
    positional: list[PyValue]
    named: dict[str, PyValue]

    def arguments(self, signature: inspect.Signature) -> Arguments:
        """All by position or all by name, as the compiler takes them."""
        if not (self.positional and self.named):
            return self.positional or self.named
        parameters = signature.parameters.values()
        names = [each.name for each in parameters if each.kind is each.POSITIONAL_OR_KEYWORD]
        if len(names) < len(self.positional):
            raise UsageError("for this model, give every --input a NAME=, or none")
        first = dict(zip(names, self.positional))
        if twice := first.keys() & self.named.keys():
            raise UsageError(f"--input {min(twice)} is given by position and by name")
        return first | self.named


class Reader:
    """Reads the calls of one command. Without a namespace, it runs no code."""

    def __init__(self, namespace: Namespace | None = None) -> None:
        self._namespace, self._rng = namespace, np.random.default_rng(0)
        self.files: list[str] = []  # that it has read

    def call(self, texts: Sequence[str]) -> Call:
        """An .npz file without a name gives its entries by name."""
        positional: list[PyValue] = []
        named: list[tuple[str, PyValue]] = []
        for text in texts:
            match = _NAMED.fullmatch(text)
            try:
                value = self._value(match[2] if match else text)
            except ValueError as error:
                raise UsageError(f"--input {text}: {error}") from None
            if match:
                name = unicodedata.normalize("NFKC", match[1])  # as Python reads names
                named.append((name, value))
            elif isinstance(value, dict) and _FILE.fullmatch(text.strip()):
                named += value.items()
            elif named:
                raise UsageError(f"--input {text} needs a NAME=, as it follows one that has one")
            else:
                positional.append(value)
        names = [name for name, _ in named]
        if twice := [name for name in names if names.count(name) > 1]:
            raise UsageError(f"--input {twice[0]} is given twice; put --and before a further call")
        return Call(positional, dict(named))

    def _value(self, text: str) -> PyValue:
        """One of the forms that the help lists, or else an expression."""
        try:
            return self._form(text := text.strip())
        except ValueError as unread:
            if self._namespace is None:
                raise
            makers = {name: _Maker(np.dtype(name), self._rng) for name in _DTYPES if name != "bool"}
            try:
                return self._namespace.evaluate(text, makers)
            except Failure as failure:
                is_ours = text.partition("(")[0].partition("[")[0].strip().lower() in _DTYPES
                if is_ours or isinstance(failure.__cause__, SyntaxError):
                    raise unread from None
                if isinstance(failure.__cause__, NameError):
                    raise ValueError(f"{unread}\n  As an expression: {failure.__cause__}") from None
                raise

    def _form(self, text: str) -> PyValue:
        brackets = text[:1] + text[-1:]
        if brackets in ("[]", "()", "{}"):
            items = _split(text[1:-1], ",")
            is_group = brackets == "()" and len(items) == 1 and items[0].strip()
            if not items[-1].strip():
                items.pop()
            if brackets == "{}":
                return dict(map(self._entry, items))
            values = list(map(self._value, items))
            return values if brackets == "[]" else values[0] if is_group else tuple(values)
        if match := _WRAPPED.fullmatch(text):
            return self._wrapped(match[1], self._value(match[2]))
        if match := _FILE.fullmatch(text[1:-1] if brackets in ("''", '""') else text):
            self.files.append(match[1])
            return read_npy(match[1]) if match[2] in "yY" else _from_npz(match[1], match[3])
        if match := _RANDOM_ARRAY.fullmatch(text):
            return _Maker(_dtype(match[1]), self._rng)[_shape(match[2])]
        if match := _GIVEN_ARRAY.fullmatch(text):
            return _Maker(_dtype(match[1]), self._rng)(self._value(match[2]))
        if text.lower() in _WORDS:
            return _WORDS[text.lower()]
        try:
            return ast.literal_eval(text)
        except (SyntaxError, ValueError):
            raise ValueError(f"cannot read {text!r}. Write one of: {_FORMS}") from None

    def _entry(self, text: str) -> tuple[PyValue, PyValue]:
        key, *rest = _split(text, ":")
        if not rest:
            raise ValueError(f"{text.strip()!r} is not KEY: VALUE")
        key = key.strip()
        return key if key.isidentifier() else self._value(key), self._value(":".join(rest))

    def _wrapped(self, name: str, array: PyValue) -> PyValue:
        if not isinstance(array, np.ndarray):
            raise ValueError(f"{name}(...) takes an array, such as float32[2,3] or x.npy")
        if self._namespace is None:
            return array  # which is all that a graph takes
        for framework in FRAMEWORKS:
            if framework.tensor_class.__name__.lower() == name.lower():
                return framework.from_array(array)
        raise ValueError(f"{self._namespace.place} imports no framework that has a {name}")


@dataclasses.dataclass
class _Maker:
    """What a dtype's name stands for: `float32[2,3]` is random, and `float32([1, 2])` is given."""

    dtype: np.dtype
    rng: np.random.Generator

    def __getitem__(self, shape: int | Sequence[int]) -> np.ndarray:
        if self.dtype.kind == "f":
            return np.asarray(self.rng.standard_normal(shape), self.dtype)
        # Integers are mostly labels and indices, for which 0 and 1 are the safest.
        return np.asarray(self.rng.integers(0, 2, shape), self.dtype)

    def __call__(self, values: PyValue) -> np.ndarray:
        exact = np.array(values)
        if exact.dtype.kind not in "biuf":
            raise ValueError(f"{values!r} are not numbers")
        array = exact.astype(self.dtype)
        if self.dtype.kind != "f" and not np.array_equal(array, exact):
            raise ValueError(f"{self.dtype} cannot hold {values!r}")
        return array


def _split(text: str, separator: str) -> list[str]:
    """Split at the separators that are outside brackets and quotes."""
    parts, depth = [""], 0
    for token in _TOKEN.findall(text):
        depth += (token in ("(", "[", "{")) - (token in (")", "]", "}"))
        if token == separator and not depth:
            parts.append("")
        else:
            parts[-1] += token
    return parts


def _dtype(name: str) -> np.dtype:
    if name.lower() not in _DTYPES:
        raise ValueError(f"unknown dtype {name!r}. Use one of: {', '.join(_DTYPES)}")
    return np.dtype(name.lower())


def _shape(text: str) -> list[int]:
    sizes = [size.strip() for size in text.split(",")]
    if not sizes[-1]:
        sizes.pop()
    for size in sizes:
        if not size.isdecimal():
            raise ValueError(
                f"{size!r} is not a size. Give an example's sizes: the axes stay dynamic"
            )
    return list(map(int, sizes))


def _from_npz(path: str, key: str | None) -> PyValue:
    with open_archive(path) as archive:
        if key is not None and key not in archive:
            raise BadFile(f"{path} has no entry {key!r}: it has {', '.join(archive)}")
        arrays = {name: read() for name, read in archive.items() if key in (None, name)}
    for name, array in arrays.items():
        if array is None:
            raise BadFile(f"{name} in {path} holds pickled objects, and ch2o never unpickles")
    return arrays if key is None else arrays[key]
