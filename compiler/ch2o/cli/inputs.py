"""Turns `--input` options into the arguments of a call."""

from __future__ import annotations

import ast
import re
import unicodedata
from collections.abc import Sequence

from ch2o.archives import BadFile, open_archive, read_npy
from ch2o.cli.console import UsageError
from ch2o.pyvalue import PyValue

import numpy as np

_DTYPES = ["bool", "float16", "float32", "float64"]
_DTYPES += [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
_WORDS = {"true": True, "false": False, "none": None}
_FORMS = "float32[1,3,224,224], int32([4, 2]), x.npy, batch.npz:x, 0.5, \"'text'\", or a [list]"

_NAMED = re.compile(r"\s*([^\W\d]\w*)\s*=(.*)", re.DOTALL)
_FILE = re.compile(r"(.+\.np([yz]))(?::(.+))?", re.IGNORECASE)
_RANDOM_ARRAY = re.compile(r"(\w+)\s*\[(.*)\]", re.DOTALL)
_GIVEN_ARRAY = re.compile(r"(\w+)\s*(\(.*\))", re.DOTALL)
_TOKEN = re.compile(r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|.""", re.DOTALL)


def parse_call(
    texts: Sequence[str], rng: np.random.Generator
) -> list[PyValue] | dict[str, PyValue]:
    """Values by name or by position. A whole .npz file without a name gives its entries by name."""
    positional: list[PyValue] = []
    named: list[tuple[str, PyValue]] = []
    for text in texts:
        match = _NAMED.fullmatch(text)
        try:
            value = _value(match[2] if match else text, rng)
        except ValueError as error:
            raise UsageError(f"--input {text}: {error}") from None
        if match:
            named.append((unicodedata.normalize("NFKC", match[1]), value))  # as Python reads names
        elif isinstance(value, dict) and _FILE.fullmatch(text.strip()):
            named += value.items()
        else:
            positional.append(value)
    if positional and named:
        raise UsageError("give every --input a NAME=, or none")
    names = [name for name, _ in named]
    if twice := [name for name in names if names.count(name) > 1]:
        raise UsageError(f"--input {twice[0]} is given twice; put --and before a further call")
    return positional or dict(named)


def _value(text: str, rng: np.random.Generator) -> PyValue:
    text = text.strip()
    brackets = text[:1] + text[-1:]
    if brackets in ("[]", "()", "{}"):
        items = _split(text[1:-1], ",")
        is_group = brackets == "()" and len(items) == 1 and items[0].strip()
        if not items[-1].strip():
            items.pop()
        if brackets == "{}":
            return dict(_entry(item, rng) for item in items)
        values = [_value(item, rng) for item in items]
        return values if brackets == "[]" else values[0] if is_group else tuple(values)
    if match := _FILE.fullmatch(text[1:-1] if brackets in ("''", '""') else text):
        return read_npy(match[1]) if match[2] in "yY" else _from_npz(match[1], match[3])
    if match := _RANDOM_ARRAY.fullmatch(text):
        return _random_array(_dtype(match[1]), _shape(match[2]), rng)
    if match := _GIVEN_ARRAY.fullmatch(text):
        return _given_array(_dtype(match[1]), _value(match[2], rng))
    if text.lower() in _WORDS:
        return _WORDS[text.lower()]
    try:
        return ast.literal_eval(text)
    except (SyntaxError, ValueError):
        raise ValueError(f"cannot read {text!r}. Write one of: {_FORMS}") from None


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


def _entry(text: str, rng: np.random.Generator) -> tuple[PyValue, PyValue]:
    key, *rest = _split(text, ":")
    if not rest:
        raise ValueError(f"{text.strip()!r} is not KEY: VALUE")
    key = key.strip()
    return key if key.isidentifier() else _value(key, rng), _value(":".join(rest), rng)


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


def _random_array(dtype: np.dtype, shape: list[int], rng: np.random.Generator) -> np.ndarray:
    # Integers are mostly labels and indices, for which 0 and 1 are the safest.
    values = rng.standard_normal(shape) if dtype.kind == "f" else rng.integers(0, 2, shape)
    return np.asarray(values, dtype)


def _given_array(dtype: np.dtype, values: PyValue) -> np.ndarray:
    exact = np.array(values)
    if exact.dtype.kind not in "biuf":
        raise ValueError(f"{values!r} are not numbers")
    array = exact.astype(dtype)
    if dtype.kind != "f" and not np.array_equal(array, exact):
        raise ValueError(f"{dtype} cannot hold {values!r}")
    return array


def _from_npz(path: str, key: str | None) -> PyValue:
    with open_archive(path) as archive:
        if key is not None and key not in archive:
            raise BadFile(f"{path} has no entry {key!r}: it has {', '.join(archive)}")
        arrays = {name: read() for name, read in archive.items() if key in (None, name)}
    for name, array in arrays.items():
        if array is None:
            raise BadFile(f"{name} in {path} holds pickled objects, and ch2o never unpickles")
    return arrays if key is None else arrays[key]
