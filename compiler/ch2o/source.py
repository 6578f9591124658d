"""Finds the syntax tree of a live code object, and proves that it is that code's source.

`inspect.getsource` follows `__wrapped__` and trusts whatever the file holds today. Here a text
counts as the source only if compiling it gives the bytecode that is running.
"""

from __future__ import annotations
import __future__

import ast
import copy
import dis
import functools
import importlib.util
import linecache
import os
import sys
import threading
from collections.abc import Iterator
from types import CodeType

from ch2o.errors import Unsupported
from ch2o.process import quiet
from ch2o.pyvalue import PyValue

import gast

_FUTURE_FLAGS = __future__.annotations.compiler_flag


class _Text:
    """One version of one file."""

    def __init__(self, text: str, stamp: tuple[int, int] | None) -> None:
        self.text, self.stamp = text, stamp
        self.lines = text.split("\n")  # not splitlines(): a form feed ends no line
        self.definitions: dict[int, tuple[CodeType, gast.AST]] = {}  # the code keeps its id taken
        self._modules: dict[tuple[int, int], CodeType] = {}

    @functools.cached_property
    def _tree(self) -> ast.Module:
        return ast.parse(self.text)

    def find(self, code: CodeType, module_globals: dict[str, PyValue]) -> gast.AST | None:
        """The definition that compiles to `code`, if this text has one."""
        nodes = list(_definitions_at(self._excerpt(code), code))
        if not (nodes := nodes or list(_definitions_at(self._tree, code))):
            return None
        wanted = _behaviour(code)
        for module, optimize in self._compilations(code, module_globals):
            twins = [pair for pair in _namesakes(module, code) if _behaviour(pair[1]) == wanted]
            if twins:
                parent, twin = max(twins, key=lambda pair: pair[1] == code)
                node = nodes[0] if len(nodes) == 1 else _pick(nodes, parent, twin)
                return gast.ast_to_gast(
                    _WithoutAsserts().visit(copy.deepcopy(node)) if optimize else node
                )
        return None

    def _excerpt(self, code: CodeType) -> ast.Module:
        """The tree of only the lines of a `def`, or an empty one if they are hard to tell.

        A library's files have large trees, which cost more in garbage collection than in parsing.
        The lines end where the indentation does. If that is inside a bracket, they do not parse.
        """
        first, nothing = code.co_firstlineno - 1, ast.Module([], [])
        if code.co_name == "<lambda>" or not 0 < first < len(self.lines):
            return nothing
        margin = _margin(self.lines[first])
        end = max(line or 0 for *_, line in code.co_lines())
        for line in self.lines[end:]:
            if line.strip()[:1] not in ("", "#"):
                if margin.startswith(_margin(line)):
                    break
                if "\f" in _margin(line):
                    return nothing
            end += 1
        opening = "\n" * (first - 1) + ("if 1:\n" if margin else "\n")
        try:
            return ast.parse(opening + "\n".join(self.lines[first:end]))
        except SyntaxError:
            return nothing

    def _compilations(
        self, code: CodeType, module_globals: dict[str, PyValue]
    ) -> Iterator[tuple[CodeType, int]]:
        """The text compiled in each way that may have made `code`, with the -O level."""
        flags = code.co_flags & _FUTURE_FLAGS | ast.PyCF_ALLOW_TOP_LEVEL_AWAIT

        def compiled(module: ast.Module | str, optimize: int) -> CodeType:
            made: CodeType = compile(module, code.co_filename, "exec", flags, True, optimize)
            return made

        for optimize in dict.fromkeys([sys.flags.optimize, 0]):  # frozen modules ignore -O
            if (flags, optimize) not in self._modules:
                self._modules[flags, optimize] = compiled(self._as_run(module_globals), optimize)
            yield self._modules[flags, optimize], optimize
        # IPython compiles each statement alone, and calls on imported names then compile otherwise.
        for statement in self._tree.body:
            if _covers(statement, code.co_firstlineno):
                alone = ast.Module([statement], [])
                yield compiled(alone, sys.flags.optimize), sys.flags.optimize

    def _as_run(self, module_globals: dict[str, PyValue]) -> ast.Module | str:
        """The text, or a tree with its asserts rewritten if pytest imported the module."""
        if (pytest_rewriter := module_globals.get("@pytest_ar")) is None:
            return self.text
        tree = ast.parse(self.text)
        config = getattr(module_globals.get("__loader__"), "config", None)
        path = module_globals.get("__file__")
        pytest_rewriter.rewrite_asserts(tree, self.text.encode(), path, config)
        return tree


def _margin(line: str) -> str:
    return line[: len(line) - len(line.lstrip())]


class _WithoutAsserts(ast.NodeTransformer):
    def visit_Assert(self, node: ast.Assert) -> ast.AST:
        return ast.copy_location(ast.Pass(), node)


_texts: dict[str, _Text] = {}
_parsing = threading.Lock()  # CPython 3.11 may fail if two threads build syntax trees at once


def definition(
    code: CodeType, module_globals: dict[str, PyValue]
) -> gast.FunctionDef | gast.Lambda:
    """The tree of a function or lambda. It is shared between callers: do not change it."""
    file = code.co_filename
    stamp = _stamp(file)
    known = _texts.get(file)
    if known is not None and known.stamp == stamp and id(code) in known.definitions:
        return known.definitions[id(code)][1]

    found_text = False
    for text in _candidates(file, module_globals):
        found_text = True
        source = known if known is not None and known.text == text else _Text(text, stamp)
        try:
            with _parsing, quiet():  # the import has shown the warnings once
                node = source.find(code, module_globals)
        except (SyntaxError, ValueError):
            continue
        if isinstance(node, gast.AsyncFunctionDef):
            raise Unsupported(f"`{code.co_qualname}` is async", "Make it a plain function.")
        if node is not None:
            source.stamp, source.definitions[id(code)] = stamp, (code, node)
            _texts[file] = source
            return node

    place = f"`{code.co_qualname}` ({os.path.basename(file)}:{code.co_firstlineno})"
    if found_text and not file.startswith("<"):  # `exec` and `python -c` share the name <string>
        raise Unsupported(
            f"the source of {place} is not the code that is running: "
            "the file was edited after it was imported",
            "Restart Python, or reload the module and build the model again.",
        )
    raise Unsupported(
        f"the source of {place} is not available",
        "ch2o compiles source: define it in a .py file or a notebook cell, not through exec, "
        "`python -c`, the plain prompt or a .pyc file alone.",
    )


def line_text(file: str, line: int) -> str:
    """A line of a file that `definition` has read, or else of the file as it is now."""
    if (source := _texts.get(file)) is None:
        return linecache.getline(file, line).rstrip("\n")
    return source.lines[line - 1] if 0 < line <= len(source.lines) else ""


def _stamp(file: str) -> tuple[int, int] | None:
    try:
        status = os.stat(file)
    except (OSError, ValueError):
        return None
    return status.st_mtime_ns, status.st_size


def _candidates(file: str, module_globals: dict[str, PyValue]) -> Iterator[str]:
    """Texts that may be the source of code compiled under the name `file`."""
    paths = [file]
    # Frozen modules, and bytecode that was compiled elsewhere, have another name than their file.
    home = module_globals.get("__file__")
    if isinstance(home, str) and home != file and home.endswith(".py"):
        if file.startswith("<frozen ") or os.path.basename(home) == os.path.basename(file):
            paths.append(home)
    on_disk = False
    for path in paths:
        if (data := _read(path, module_globals.get("__loader__"))) is not None:
            on_disk = True
            try:
                yield importlib.util.decode_source(data)
            except (SyntaxError, UnicodeError):
                yield ""  # it was importable once, so it has been edited
    # Notebooks and doctests register their cells here.
    if not on_disk and (lines := linecache.getlines(file, module_globals)):
        yield "".join(lines)


def _read(path: str, loader: PyValue) -> bytes | None:
    try:
        with open(path, "rb") as stream:
            return stream.read()
    except (OSError, ValueError):
        pass
    try:
        return bytes(loader.get_data(path))  # from a zip archive
    except (AttributeError, OSError, ValueError):
        return None


def _first_line(node: ast.stmt | ast.expr) -> int:
    return min(each.lineno for each in [node, *getattr(node, "decorator_list", ())])


def _covers(statement: ast.stmt, line: int) -> bool:
    return _first_line(statement) <= line <= (statement.end_lineno or line)


def _definitions_at(tree: ast.AST, code: CodeType) -> Iterator[ast.stmt | ast.expr]:
    waiting = [tree]
    while waiting:
        node = waiting.pop()
        if isinstance(node, ast.stmt) and not _covers(node, code.co_firstlineno):
            continue
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda):
            name = getattr(node, "name", "<lambda>")
            if name == code.co_name and _first_line(node) == code.co_firstlineno:
                yield node
        if code.co_name == "<lambda>" or not isinstance(node, ast.expr):
            waiting.extend(ast.iter_child_nodes(node))


def _namesakes(parent: CodeType, code: CodeType) -> Iterator[tuple[CodeType, CodeType]]:
    """Code objects under `parent` with the name and first line of `code`, each with its parent."""
    for child in parent.co_consts:
        if isinstance(child, CodeType):
            if (child.co_name, child.co_firstlineno) == (code.co_name, code.co_firstlineno):
                yield parent, child
            yield from _namesakes(child, code)


def _pick(lambdas: list[ast.stmt | ast.expr], parent: CodeType, code: CodeType) -> ast.AST:
    """Among lambdas on one line, the one at the columns where `parent` makes a function of it."""
    spans = {each.positions for each in dis.get_instructions(parent) if each.argval is code}
    for node in lambdas:
        if (node.lineno, node.end_lineno, node.col_offset, node.end_col_offset) in spans:
            return node
    raise Unsupported(
        f"cannot tell the lambdas on line {code.co_firstlineno} apart",
        "Put each on a line of its own, or run Python without -X no_debug_ranges.",
    )


def _behaviour(value: object) -> object:
    """What a code object or constant does, apart from where its parts stand in the file."""
    if isinstance(value, CodeType):
        names = value.co_names, value.co_varnames, value.co_freevars, value.co_cellvars
        counts = value.co_argcount, value.co_posonlyargcount, value.co_kwonlyargcount
        constants = _behaviour(value.co_consts)
        return value.co_code, value.co_exceptiontable, value.co_flags, names, counts, constants
    if isinstance(value, tuple | frozenset):
        return type(value)(map(_behaviour, value))
    # 1, 1.0 and True are equal, as are 0.0 and -0.0, and NaN is not equal to itself.
    return type(value), repr(value) if isinstance(value, float | complex) else value
