"""A layer imports only from itself and from the layers before it."""

import ast
import functools
import importlib.util
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
LAYERS = [
    ["compat", "archives", "errors", "framework", "process", "progress", "pyvalue", "source"],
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
INTERPRETER = ["registry", "state", "joins", "objects", "syntax", "calls", "machine"]
MAY_KNOW = {
    "chainer": ("ch2o.libraries.chainer.", "ch2o.compat", "ch2o.cli.install"),
    "sklearn": ("ch2o.libraries.sklearn.",),
    "tqdm": ("ch2o.libraries.tqdm.",),
    "torch": ("ch2o.libraries.torch.", "ch2o.libraries.torchvision."),
}


def executed(node):
    """The nodes of a tree, but those that serve only annotations."""
    yield node
    for child in ast.iter_child_nodes(node):
        if not (isinstance(child, ast.If) and ast.unparse(child.test) == "TYPE_CHECKING"):
            yield from executed(child)


@functools.cache
def modules(source_root):
    """The nodes of each module, by its name."""
    root = ROOT / source_root
    return {
        ".".join(path.relative_to(root).with_suffix("").parts): list(
            executed(ast.parse(path.read_bytes()))
        )
        for path in sorted(root.rglob("*.py"))
    }


def imports(source_root):
    """Each module, with the full name of everything that it imports."""
    for module, nodes in modules(source_root).items():
        for node in nodes:
            if isinstance(node, ast.Import):
                yield from ((module, alias.name) for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                relative = "." * node.level + (node.module or "")
                base = importlib.util.resolve_name(relative, module.rpartition(".")[0])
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


def test_the_interpreters_imports_point_to_earlier_folders():
    def rank(name):
        return INTERPRETER.index(name.split(".")[2])

    inner = [pair for pair in imports("compiler") if set(map(part, pair)) == {"interpreter"}]
    assert [(module, name) for module, name in inner if rank(name) > rank(module)] == []


@pytest.mark.parametrize("package", MAY_KNOW)
def test_only_a_frameworks_own_library_imports_it_or_looks_it_up(package):
    texts = [
        (module, node.value)
        for module, nodes in modules("compiler").items()
        for node in nodes
        if isinstance(node, ast.Constant) and isinstance(node.value, str)
    ]
    knowing = [
        (module, name)
        for module, name in [*imports("compiler"), *texts]
        if re.fullmatch(rf"(ch2o\.libraries\.)?{package}(\.\w+)*", name)
        and not module.startswith(MAY_KNOW[package])
    ]
    assert knowing == []


def test_the_runtime_imports_only_numpy_and_onnxruntime():
    packages = {name.partition(".")[0] for _, name in imports("runtime")}
    assert packages - sys.stdlib_module_names == {"ch2o_runtime", "numpy", "onnxruntime"}


@pytest.mark.parametrize(
    "module, absent",
    [("ch2o_runtime", {"ch2o", "onnx", *MAY_KNOW}), ("ch2o.cli.main", {"onnx", *MAY_KNOW})],
)
def test_importing_loads_no_more_than_is_needed(module, absent):
    probe = [sys.executable, "-c", f"import sys, {module}; print(*sys.modules)"]
    loaded = subprocess.run(probe, capture_output=True, text=True, check=True).stdout.split()
    assert module in loaded and not absent & set(loaded)
