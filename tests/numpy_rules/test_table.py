"""Each function of the table, alone, on random dtypes, shapes and values."""

import copy
import runpy

import numpy as np
import pytest

from fuzzing import arrays, judge
from numpy_rules.table import CASES

DRAWS = 3


@pytest.mark.parametrize(("name", "row"), CASES, ids=[name or row.call for name, row in CASES])
def test_row_matches_numpy(name, row):
    if not arrays.is_available(name):
        pytest.skip("this version of NumPy does not have it")
    verdicts = []
    for seed in range(DRAWS):
        source, calls = arrays.of_row(name, row, seed)
        verdict, reason = judge.judge_source(source, calls, arrays)
        assert verdict in ("match", "refused"), f"{reason}\n{source}"
        verdicts.append(verdict)
    assert "match" in verdicts, reason


def planted_faults(folder, seeds):
    """For each call that has a result, whether the oracle sees one of its elements changed."""
    rng = np.random.default_rng(0)
    for seed in seeds:
        (path := folder / f"program_{seed}.py").write_text(arrays.source(seed))
        program = runpy.run_path(str(path))["program"]
        for arguments in arrays.calls(seed):
            try:
                with np.errstate(all="ignore"):
                    want = arrays.run_natively(program, copy.deepcopy(arguments))
            except Exception:
                continue
            if isinstance(want[-1], np.ndarray) and want[-1].size:
                x = want[-1].copy()
                place = rng.integers(x.size)
                if x.dtype.kind != "f":
                    x.flat[place] ^= True
                elif 0 < abs(x.flat[place]) < np.finfo(x.dtype).max / 2:
                    x.flat[place] *= 1 + np.finfo(x.dtype).eps ** 0.4
                else:
                    x.flat[place] = 1
                yield bool(arrays.differences(want, (*want[:-1], x)))


def test_the_oracle_sees_small_faults(tmp_path):
    assert np.mean(list(planted_faults(tmp_path, range(25)))) > 0.8
