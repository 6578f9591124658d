"""A layer imports only from itself and from the layers before it."""

import ast
import importlib.util
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
LAYERS = [
    ["compat", "archives", "errors", "framework", "process", "pyvalue", "source"],
    ["graph"],
    ["tensor"],
    ["optimize", "autodiff", "backend"],
    ["interpreter"],
    ["libraries"],
    ["compile", "custom_rules", "training"],
    ["testing"],
    ["cli", "__main__"],
]
RANK = {part: rank for rank, layer in enumerate(LAYERS) for part in layer}


def executed(node):
    """The nodes of a tree, but those that serve only annotations."""
    yield node
    for child in ast.iter_child_nodes(node):
        if not (isinstance(child, ast.If) and ast.unparse(child.test) == "TYPE_CHECKING"):
            yield from executed(child)


def imports(source_root):
    """Each module, with the full name of everything that it imports."""
    for path in sorted((ROOT / source_root).rglob("*.py")):
        *package, stem = path.relative_to(ROOT / source_root).with_suffix("").parts
        module = ".".join([*package, stem])
        for node in executed(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.Import):
                yield from ((module, alias.name) for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                relative = "." * node.level + (node.module or "")
                base = importlib.util.resolve_name(relative, ".".join(package))
                yield from ((module, f"{base}.{alias.name}") for alias in node.names)


def part(name):
    """The part of ch2o that a module is in. The package itself fronts the top layers."""
    package, _, rest = name.partition(".")
    return (rest.partition(".")[0] or "testing") if package == "ch2o" else None


def test_every_part_of_the_compiler_has_a_layer():
    assert {part(module) for module, _ in imports("compiler")} - {"__init__"} <= RANK.keys()


def test_imports_point_to_earlier_layers():
    upward = [
        f"{module} imports {name}"
        for module, name in imports("compiler")
        if part(module) in RANK and RANK.get(part(name), -1) > RANK[part(module)]
    ]
    assert upward == []


def test_only_chainers_own_rules_and_the_tools_know_chainer():
    core = {part for layer in LAYERS[: RANK["libraries"]] for part in layer}
    knowing = [
        module
        for module, name in imports("compiler")
        if name.partition(".")[0] == "chainer"
        and (part(module) in core or module.startswith(("ch2o.libraries.n", "ch2o.libraries.p")))
    ]
    assert knowing == []


def test_the_runtime_imports_only_numpy_and_onnxruntime():
    packages = {name.partition(".")[0] for _, name in imports("runtime")}
    assert packages - sys.stdlib_module_names == {"ch2o_runtime", "numpy", "onnxruntime"}


@pytest.mark.parametrize(
    "module, absent",
    [("ch2o_runtime", {"ch2o", "onnx", "chainer"}), ("ch2o.cli.main", {"onnx", "chainer"})],
)
def test_importing_loads_no_more_than_is_needed(module, absent):
    probe = [sys.executable, "-c", f"import sys, {module}; print(*sys.modules)"]
    loaded = subprocess.run(probe, capture_output=True, text=True, check=True).stdout.split()
    assert module in loaded and not absent & set(loaded)
