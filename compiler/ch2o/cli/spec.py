"""Evaluates `file.py:EXPRESSION` and `module:EXPRESSION`. This runs the user's code."""

from __future__ import annotations

import contextlib
import importlib
import importlib.machinery
import importlib.util
import itertools
import linecache
import os
import re
import sys
import traceback
from collections.abc import Iterator, Mapping
from pathlib import Path
from types import ModuleType

import ch2o
from ch2o import libraries
from ch2o.cli.console import Failure, UsageError
from ch2o.pyvalue import PyValue
from ch2o.testing.native import Arguments, instantiate, seeded
from ch2o.testing.snapshot import global_names

_SPEC = re.compile(r"(.+?\.py|[\w.]+)\s*:(.+)", re.DOTALL | re.IGNORECASE)
_OURS = os.path.dirname(ch2o.__file__)
_expressions = itertools.count(1)


def split(spec: str) -> tuple[str, str]:
    """The file or module, and the expression."""
    if not (match := _SPEC.fullmatch(spec.strip())):
        raise UsageError(
            f"{spec!r} names no model: write file.py:EXPRESSION or module:EXPRESSION, "
            "such as model.py:MLP or 'model.py:MLP(100, 10)'"
        )
    return match[1], match[2].strip()


class Namespace:
    """The model's file or module, in which the command line's expressions are evaluated."""

    def __init__(self, place: str) -> None:
        self.place = place
        is_file = place.lower().endswith(".py")
        if is_file and not os.path.isfile(place):
            raise Failure(f"{place}: no such file")
        with users_code(f"importing {place}"):
            # A training script may parse its arguments on import, and ours are not meant for it.
            sys.argv[1:] = []
            self._module = (
                _import_file(Path(place).absolute()) if is_file else _import_module(place)
            )
        libraries.load()

    def evaluate(self, expression: str, helpers: Mapping[str, PyValue] | None = None) -> PyValue:
        """A name that the file lacks may be one of `helpers`."""
        # A lambda in the expression is compiled from source like any other.
        file = f"<expression {next(_expressions)}>"
        linecache.cache[file] = len(expression), None, [expression + "\n"], file
        scope, offered = vars(self._module), helpers or {}
        with users_code(f"evaluating `{expression}` in {self.place}"):
            code = compile(expression, file, "eval", dont_inherit=True)
            names = sorted(global_names(code) - scope.keys())
            # A package may make its names on demand, as transformers does. `eval` would not ask.
            scope |= {n: getattr(self._module, n) for n in names if hasattr(self._module, n)}
            extra = {n: offered[n] for n in names if n in offered and n not in scope}
            libraries.load()
            with seeded(0):  # the same command gives the same file, even with random weights
                made = eval(code, scope | extra if extra else scope)
        libraries.load()
        return made

    def model(self, expression: str, inputs: Arguments) -> PyValue:
        """A class or a factory, which would not take `inputs`, is called to make it."""
        made = self.evaluate(expression)
        with users_code(f"calling `{self.place}:{expression}`"), seeded(0):
            return instantiate(made, inputs)

    def function(self, text: str) -> PyValue:
        """An expression, which may name any imported module, or a SPEC for another file."""
        match = _SPEC.fullmatch(text)
        if match is None or text.startswith(("lambda ", "lambda:")):
            return self.evaluate(text, sys.modules)
        return (self if match[1] == self.place else Namespace(match[1])).evaluate(match[2].strip())


@contextlib.contextmanager
def users_code(doing: str) -> Iterator[None]:
    """Report an exception in the user's code with the user's frames only."""
    try:
        yield
    except (Failure, ch2o.CompileError, ch2o.InternalError, ch2o.VerificationError):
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
        raise Failure(f"{doing} failed:\n{''.join(lines).rstrip()}") from error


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
