import collections
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from fuzzing import judge

BATCH = 20
QUICK = [family for family in judge.FAMILIES if family != "aliases"]


@pytest.mark.parametrize("first", range(0, 120, BATCH))
@pytest.mark.parametrize("family", [*QUICK, "tensors"])
def test_random_programs_match_cpython(family, first):
    verdicts = {seed: judge.judge(family, seed) for seed in range(first, first + BATCH)}
    assert not {seed: v for seed, v in verdicts.items() if v[0] in ("wrong", "crash")}
    assert collections.Counter(v[0] for v in verdicts.values())["match"] >= BATCH * 0.7


@pytest.mark.parametrize("family", QUICK)
def test_portable_graphs_of_random_programs_match_cpython(family):
    verdicts = {seed: judge.judge(family, seed, target="portable") for seed in range(BATCH)}
    assert not {seed: v for seed, v in verdicts.items() if v[0] in ("wrong", "crash")}
    assert collections.Counter(v[0] for v in verdicts.values())["match"] >= BATCH * 0.7


@pytest.mark.parametrize("seed", [5, 6, 7])
def test_random_programs_full_of_aliases_match_cpython(seed):
    assert judge.judge("aliases", seed) == ("match", "")


# `mirage` is one thing to Python and, by its rule, another to the compiler.
MIRAGE = """\
import ch2o

def mirage(x):
    return {native}

ch2o.onnx_rule(mirage)(lambda graph, x: graph.node("Neg", [x]))

def program(x):
    return mirage(x)
"""


@pytest.mark.parametrize(
    ("native", "verdict"),
    [("-x", "match"), ("x", "wrong"), ("-x.astype(float)", "wrong"), ("-x + 0 * x[1]", "wrong")],
)
def test_the_judge_sees_values_dtypes_and_missing_failures(native, verdict):
    calls = [[np.float32([1, 2])], [np.float32([3])]]
    assert judge.judge_source(MIRAGE.format(native=native), calls)[0] == verdict


def test_a_process_that_dies_costs_one_program(tmp_path):
    (tmp_path / "fuzzing").mkdir()
    (tmp_path / "fuzzing/judge.py").write_text(Path(judge.__file__).read_text())
    (tmp_path / "fuzzing/fatal.py").write_text(
        "import os\n"
        "source = lambda seed: 'def program(n):\\n    return n + 1\\n' if seed else os._exit(1)\n"
        "calls = lambda seed: [[1], [2]]\n"
    )
    command = [sys.executable, "-m", "fuzzing.judge", "2", "--family", "fatal", "--jobs", "1"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert "fatal: 1 match, 0 refused, 0 wrong, 1 crash" in done.stdout
    assert done.returncode == 1
