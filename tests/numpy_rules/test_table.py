"""Each function of the table, alone, on random dtypes, shapes and values."""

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
