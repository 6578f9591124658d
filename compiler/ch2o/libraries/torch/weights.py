"""Loads a module's weights from safetensors, or from what `torch.save` wrote.

A checkpoint's nested dicts are flattened to dotted names, so one search for a prefix finds the
weights under `state_dict.`, `module.` or both. No code in the file is ever run.
"""

from __future__ import annotations

import argparse
import collections
import json
import os
import pathlib
import pickle
import re
from collections.abc import Iterator, Mapping

from ch2o.archives import BadFile, check_names, find_prefix, first_bytes, reading
from ch2o.process import quiet
from ch2o.pyvalue import PyValue

import numpy as np
import torch

_Entries = dict[str, PyValue]
_VERSIONS = "_metadata"  # on a state dict: the version of each layer that wrote it

# What checkpoints often hold beside the weights: the script's options, and its best score.
_NUMBERS = [type(np.dtype(code)) for code in "?" + np.typecodes["AllInteger"] + "efd"]
_PLAIN_DATA: list[PyValue] = [argparse.Namespace, type(pathlib.Path()), np.dtype, *_NUMBERS]
_PLAIN_DATA += [
    (np.float64().__reduce__()[0], f"numpy.{core}.multiarray.scalar") for core in ("core", "_core")
]


def load_weights(model: torch.nn.Module, path: str, prefix: str | None = None) -> str:
    """Fill in every parameter and buffer, or none. Gives the prefix that they stood under."""
    own = model.state_dict(keep_vars=True)
    if not own:
        raise BadFile(f"the model has no weights to load from {path}")
    versions: _Entries = {}
    stored = dict(_flattened(_read(path), "", versions))

    def fits(prefix: str) -> bool:
        return not any(_misfit(stored.get(prefix + name), each) for name, each in own.items())

    if prefix is None:
        prefix = find_prefix(own, stored, ".", fits, path)
    prefix = f"{prefix.strip('.')}.".lstrip(".")
    weights = collections.OrderedDict(_under(prefix, stored))
    setattr(weights, _VERSIONS, {name[:-1]: each for name, each in _under(prefix, versions)})
    for name, each in own.items():
        if misfit := _misfit(weights.get(name), each):
            raise BadFile(f"{prefix}{name} in {path} {misfit}")
    _fill_in_tied(weights, own, path)

    # Layers may rename and supply entries as they load, so only loading shows what is missing.
    earlier = [(each, each.detach().clone()) for each in own.values() if _has_values(each)]
    try:
        try:
            missing, unused = model.load_state_dict(weights, strict=False)
        except (RuntimeError, ValueError) as error:
            raise BadFile(f"{path} does not fit the model: {error}") from None
        check_names(missing, weights.keys() - set(unused), stored, prefix, path)
    except BaseException:
        for tensor, values in earlier:
            tensor.detach().copy_(values)
        raise
    return prefix


def _read(path: str) -> PyValue:
    start = first_bytes(path)
    with reading(path):
        if start[8:9] == b"{" and not any(start[4:8]):  # the length of a JSON header, and then that
            return _read_safetensors(path)
        if start.startswith((b"PK", b"\x80")):
            return _read_saved(path)
        if path.endswith(".index.json"):
            shards = json.loads(pathlib.Path(path).read_bytes())["weight_map"].values()
            files = [os.path.join(os.path.dirname(path), name) for name in sorted(set(shards))]
        else:
            what = "neither safetensors nor a file of torch.save's" if start else "empty"
            raise BadFile(f"{path} is {what}")
    return {name: tensor for file in files for name, tensor in _read(file).items()}


def _read_safetensors(path: str) -> dict[str, torch.Tensor]:
    try:
        from safetensors.torch import load_file
    except ImportError:
        raise BadFile(f"{path} is safetensors: run `pip install safetensors` to read it") from None
    return dict(load_file(path))


def _read_saved(path: str) -> PyValue:
    try:
        with quiet(), torch.serialization.safe_globals(_PLAIN_DATA), open(path, "rb") as stream:
            return torch.load(stream, map_location="cpu", weights_only=True)
    except (pickle.UnpicklingError, RuntimeError) as error:
        if not (found := re.search(r"GLOBAL (\S+)|TorchScript", str(error))):
            raise
        raise BadFile(
            f"{path} holds a {found[1] or 'TorchScript program'}, and loading that could run code. "
            "If you trust it, load it in Python and write `torch.save(model.state_dict(), FILE)`"
        ) from None


def _flattened(held: PyValue, path: str, versions: _Entries) -> Iterator[tuple[str, PyValue]]:
    """The tensors under `path`, which is empty or ends in a dot."""
    if isinstance(held, torch.Tensor) or path.endswith("_extra_state."):
        yield path[:-1], held
    elif isinstance(held, Mapping | list | tuple):
        for layer, version in getattr(held, _VERSIONS, {}).items():
            versions[f"{path}{layer}." if layer else path] = version
        for key, item in held.items() if isinstance(held, Mapping) else enumerate(held):
            yield from _flattened(item, f"{path}{key}.", versions)


def _under(prefix: str, entries: _Entries) -> list[tuple[str, PyValue]]:
    return [(name[len(prefix) :], x) for name, x in entries.items() if name.startswith(prefix)]


def _has_values(held: PyValue) -> bool:
    return torch.is_tensor(held) and not torch.nn.parameter.is_lazy(held) and not held.is_meta


def _misfit(stored: PyValue, own: PyValue) -> str | None:
    if not (_has_values(stored) and _has_values(own)):
        return None
    if stored.shape != own.shape:
        return f"has shape {tuple(stored.shape)}, but the model needs {tuple(own.shape)}"
    if stored.is_floating_point() != own.is_floating_point() and own.dtype != torch.bool:
        return f"has dtype {stored.dtype}, but the model needs {own.dtype}"
    return None


def _fill_in_tied(weights: _Entries, own: _Entries, path: str) -> None:
    """safetensors stores a tied weight under only one of its names."""
    tied = collections.defaultdict(list)
    for name, each in own.items():
        if _has_values(each) and each.numel():
            tied[each.data_ptr(), each.shape, each.stride()].append(name)
    for names in tied.values():
        if given := [name for name in names if name in weights]:
            first = weights[given[0]]
            for name in names:
                weights.setdefault(name, first)
                if weights[name] is not first and not weights[name].equal(first):
                    raise BadFile(f"the model ties {given[0]} to {name}, but in {path} they differ")
