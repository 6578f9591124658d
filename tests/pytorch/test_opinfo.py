"""One sample of every operator in PyTorch's own table. `python -m pytorch.opinfo` tries more."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

PARTS = 2


@pytest.mark.parametrize("part", range(PARTS))
def test_the_rules_match_pytorch_on_its_own_samples(part):
    # Importing the table changes PyTorch's global settings, so it has a process of its own.
    command = [sys.executable, "-m", "pytorch.opinfo", "--quick", "--part", f"{part}/{PARTS}"]
    done = subprocess.run(command, cwd=Path(__file__).parents[1], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert int(re.search(r"(\d+) match", done.stdout)[1]) > 480 / PARTS


def test_the_manual_lists_the_rules():
    code = "import torch_support_table as t; assert t.page() == t.PAGE.read_text('utf-8')"
    done = subprocess.run([sys.executable, "-c", code], cwd=Path(__file__).parents[2] / "scripts")
    assert done.returncode == 0, "run scripts/torch_support_table.py"
