"""Source as users save it. Each model must compile to what Python runs, or be refused."""

import codecs
import importlib
import linecache
import os
import py_compile
import subprocess
import sys
import zipfile

import pytest

from support import assert_matches, floats, refusal

MODEL = '''\
"""モデル"""


class Model:
    def __call__(self, x):
        倍率 = 3  # ソースの表
# a dedented comment
        text = """
dedented"""
        for row in x:
            if row.sum() > 0:
                x = x * 倍率 + \\
len(text)
        return x
'''
SAVED = {
    "plain": MODEL.encode(),
    "crlf": MODEL.replace("\n", "\r\n").encode(),
    "cr": MODEL.replace("\n", "\r").encode(),
    "bom": codecs.BOM_UTF8 + MODEL.encode(),
    "tabs": MODEL.replace("    ", "\t").encode(),
    "no_last_newline": MODEL.rstrip().encode(),
    "form_feed": MODEL.replace("\n\nclass", "\n\f\nclass").replace("comment", "\u2028").encode(),
    "shift_jis": f"#!/usr/bin/env python\n# -*- coding: shift_jis -*-\n{MODEL}".encode("shift_jis"),
    "euc_jp": f"# coding=euc-jp\r\n{MODEL}".encode("euc_jp"),
    "latin_1": f"# coding: latin-1\n{MODEL}".replace("倍率", "größe").encode("latin-1", "ignore"),
    "half_width": MODEL.replace("倍率 =", "ｹﾞｲﾝ =").replace("倍率", "ゲイン").encode(),
}
DOUBLE = "def model(x):\n    return x * 2\n"


@pytest.fixture
def load(tmp_path, monkeypatch):
    """Saves a module in a folder with an awkward name, and imports it."""
    folder = tmp_path / "my モデル (copy)"
    folder.mkdir()
    monkeypatch.syspath_prepend(folder)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def load(contents=None):
        if contents is not None:
            load.path.write_bytes(contents.encode() if isinstance(contents, str) else contents)
        importlib.invalidate_caches()
        sys.modules.pop("saved", None)
        return importlib.import_module("saved")

    load.path = folder / "saved.py"
    yield load
    sys.modules.pop("saved", None)


def assert_compiles(model):
    assert_matches(model, [floats(3, 2)], [floats(5, 1)])


@pytest.mark.parametrize("form", SAVED)
def test_saved_forms_compile(load, form):
    assert_compiles(load(SAVED[form]).Model())


def test_an_error_quotes_the_line_in_any_encoding(load):
    text = "# coding: shift_jis\r\ndef model(x):\r\n\treturn '表' + open(x)  # ソ\r\n"
    lines = refusal(load(text.encode("shift_jis")).model, [floats(2)]).splitlines()
    assert lines[0].startswith("saved.py:3: ")
    assert lines[1].endswith("|     return '表' + open(x)  # ソ")
    assert lines[2].endswith("|                   ^^^^^^^")


@pytest.mark.parametrize("form", ["crlf", "shift_jis"])
def test_zipped_packages_compile(load, tmp_path, monkeypatch, form):
    with zipfile.ZipFile(tmp_path / "models.zip", "w") as archive:
        archive.writestr("saved/__init__.py", SAVED[form])
    monkeypatch.syspath_prepend(tmp_path / "models.zip")
    assert_compiles(load().Model())


def test_lambdas_on_one_line_are_told_apart(load):
    module = load("models = [lambda x: x + 1, lambda x: x + 1.5, (lambda: lambda x: x * 3)()]\n")
    for model in module.models:
        assert_compiles(model)


def test_a_redefined_name_gives_the_definition_that_runs(load):
    module = load(f"{DOUBLE}first = model\n{DOUBLE.replace('2', '3')}")
    assert_compiles(module.first)
    assert_compiles(module.model)


@pytest.mark.parametrize(
    "edited",
    [DOUBLE.replace("2", "3"), DOUBLE.replace("2", "2.0"), "def model(x:\n", "", "\n" + DOUBLE],
)
def test_a_file_edited_since_its_import_is_refused(load, edited):
    model, status = load(DOUBLE).model, load.path.stat()
    load.path.write_text(edited)
    os.utime(load.path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert "edited after it was imported" in refusal(model, [floats(2)])


def test_an_edit_elsewhere_in_the_file_does_no_harm(load):
    model = load(DOUBLE).model
    load.path.write_text(f"{DOUBLE}\n# a note\nother = 1\n")
    assert_compiles(model)


def test_a_reloaded_module_compiles_anew(load):
    assert_compiles(load(DOUBLE).model)
    assert_compiles(load(DOUBLE.replace("2", "3")).model)


def test_bytecode_alone_is_refused(load):
    load.path.write_text(DOUBLE)
    py_compile.compile(load.path, load.path.with_suffix(".pyc"))
    load.path.unlink()
    assert "`model` (saved.py:1) is not available" in refusal(load().model, [floats(2)])


def test_code_from_exec_is_refused():
    exec(DOUBLE, scope := {})
    assert "is not available" in refusal(scope["model"], [floats(2)])


def test_code_from_exec_is_not_taken_for_an_edited_command(monkeypatch):
    monkeypatch.setitem(linecache.cache, "<string>", (5, None, ["pass\n"], "<string>"))
    exec(DOUBLE, scope := {})
    assert "is not available" in refusal(scope["model"], [floats(2)])


def test_models_in_notebook_cells_compile(tmp_path):
    cells = [
        "import ch2o, ch2o_runtime, numpy as np",
        DOUBLE,
        f"%config Completer.use_jedi = False\nimport math\n{DOUBLE.replace('2', 'math.sqrt(9)')}",
        "x = np.ones(1)\nprint('gives', ch2o_runtime.load(ch2o.compile_model(model, [x]))(x))",
    ]
    notebook = f"""
from IPython.core.interactiveshell import InteractiveShell
for cell in {cells!r}:
    InteractiveShell.instance().run_cell(cell, store_history=True).raise_error()
"""
    environment = os.environ | {"IPYTHONDIR": str(tmp_path)}
    done = subprocess.run(
        [sys.executable, "-c", notebook], env=environment, capture_output=True, text=True
    )
    assert "gives [3.]" in done.stdout, done.stdout + done.stderr
