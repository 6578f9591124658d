"""Python's lists, made into tensors."""

import numpy as np
import pytest
import torch

from support import assert_matches, refusal

CALLS = [np.float32([1, -2, 3])], [np.float32([-1])], [np.float32([4, 5])]


@pytest.mark.parametrize(
    "function",
    [
        lambda x: torch.tensor([[float(v), 1] for v in x]),
        lambda x: torch.tensor([[v, 1] for v in x]),
        lambda x: torch.tensor([[float(v), 1] if v > 0 else [0, 0] for v in x]),
        lambda x: torch.tensor([v if v > 0 else 0 for v in x], dtype=torch.float64),
    ],
)
def test_a_list_of_run_time_length_gives_pytorchs_dtype(function):
    assert_matches(function, *CALLS)


def test_a_dtype_that_depends_on_numpys_scalars_must_be_given():
    assert "dtype=" in refusal(lambda x: torch.tensor([v if v > 0 else 0 for v in x]), CALLS[0])
