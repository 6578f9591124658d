"""Evaluates `file.py:EXPRESSION` and `module:EXPRESSION`. This runs the user's code."""

from __future__ import annotations

import contextlib
import importlib
import importlib.machinery
import importlib.util
import linecache
import os
import re
import sys
import traceback
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType

import ch2o
from ch2o import libraries
from ch2o.cli.console import Failure, UsageError
from ch2o.pyvalue import PyValue
from ch2o.testing.native import Arguments, instantiate, seeded
from ch2o.testing.snapshot import global_names

_SPEC = re.compile(r"(.+?\.py|[\w.]+)\s*:(.+)", re.DOTALL | re.IGNORECASE)
_EXPRESSION_FILE = "<SPEC>"
_OURS = os.path.dirname(ch2o.__file__)


def split(spec: str) -> tuple[str, str]:
    """The file or module, and the expression."""
    if not (match := _SPEC.fullmatch(spec.strip())):
        raise UsageError(
            f"{spec!r} names no model: write file.py:EXPRESSION or module:EXPRESSION, "
            "such as model.py:MLP or 'model.py:MLP(100, 10)'"
        )
    return match[1], match[2].strip()


def evaluate(spec: str, inputs: Arguments) -> PyValue:
    """The model. A class or a factory, which would not take `inputs`, is called to make it."""
    place, expression = split(spec)
    is_file = place.lower().endswith(".py")
    if is_file and not os.path.isfile(place):
        raise Failure(f"{place}: no such file")
    with users_code(f"importing {place}"):
        # A training script may parse its arguments on import, and ours are not meant for it.
        sys.argv[1:] = []
        module = _import_file(Path(place).absolute()) if is_file else _import_module(place)
    # A lambda in the expression is compiled from source like any other.
    linecache.cache[_EXPRESSION_FILE] = len(expression), None, [expression + "\n"], _EXPRESSION_FILE
    with users_code(f"evaluating `{expression}` in {place}"):
        code = compile(expression, _EXPRESSION_FILE, "eval", dont_inherit=True)
        # A package may make its names on demand, as transformers does, and `eval` would not ask.
        for name in sorted(global_names(code) - vars(module).keys()):
            if hasattr(module, name):
                vars(module)[name] = getattr(module, name)
        libraries.load()
        with seeded(0):  # the same command gives the same file, even with random weights
            made = eval(code, vars(module))
    libraries.load()
    with users_code(f"calling `{spec}`"), seeded(0):
        return instantiate(made, inputs)


@contextlib.contextmanager
def users_code(doing: str) -> Iterator[None]:
    """Report an exception in the user's code with the user's frames only."""
    try:
        yield
    except (ch2o.CompileError, ch2o.InternalError, ch2o.VerificationError):
        raise
    except SystemExit as stop:
        raise Failure(f"{doing} failed: it called sys.exit({stop.code!r})") from None
    except Exception as error:
        frames = [
            frame
            for frame in traceback.extract_tb(error.__traceback__)
            if not frame.filename.startswith((_OURS, "<", contextlib.__file__, importlib.__file__))
        ]
        lines = [*traceback.format_list(frames), *traceback.format_exception_only(error)]
        raise Failure(f"{doing} failed:\n{''.join(lines).rstrip()}") from None


def _import_module(name: str) -> ModuleType:
    sys.path.insert(0, os.getcwd())  # as `python -m` does
    return importlib.import_module(name)


def _import_file(path: Path) -> ModuleType:
    """Import a file so that its siblings import too, and its package if it is in one."""
    sys.path[:0] = [str(path.parent), os.getcwd()]
    root, names = path.parent, [] if path.stem == "__init__" else [path.stem]
    while (root / "__init__.py").exists() and root.name.isidentifier():
        root, names = root.parent, [root.name, *names]
    if root != path.parent and all(map(str.isidentifier, names)):
        sys.path.insert(0, str(root))
        return importlib.import_module(".".join(names))

    name = path.stem
    while name in sys.modules:
        name += "_"
    loader = importlib.machinery.SourceFileLoader(name, str(path))
    found = importlib.util.spec_from_loader(name, loader)
    assert found is not None
    sys.modules[name] = module = importlib.util.module_from_spec(found)
    loader.exec_module(module)
    return module
