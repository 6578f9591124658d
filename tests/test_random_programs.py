import collections

import pytest

from fuzzing.judge import judge

BATCH = 20


@pytest.mark.parametrize("first", range(0, 120, BATCH))
def test_random_programs_match_cpython(first):
    verdicts = {seed: judge(seed) for seed in range(first, first + BATCH)}
    assert not {seed: v for seed, v in verdicts.items() if v[0] in ("wrong", "crash")}
    assert collections.Counter(v[0] for v in verdicts.values())["match"] >= BATCH * 0.7
