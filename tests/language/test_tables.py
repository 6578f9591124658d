"""Large static tables that a run-time number looks into."""

import logging

import numpy as np
import pytest

from support import assert_matches, nodes

ROWS = {7 * i - 30: i + 1 for i in range(1200)} | {"other": -1, 2.5: -2, None: -3}
IDS = list(range(0, 3000, 3))


@pytest.mark.parametrize(
    "function",
    [
        lambda key: ROWS.get(key, 0),
        lambda key: ROWS[key],
        lambda key: key in IDS,
        lambda key: key in set(IDS),
        lambda key: ROWS.get(key / 2, 0),
        lambda key: ROWS.get(np.int32(key), 0),
    ],
)
def test_a_lookup_takes_a_few_nodes(function):
    assert len(nodes(assert_matches(function, [-30], [5], [6], [8363], [-1]))) < 40


def test_text_that_is_only_logged_may_be_edited():
    def function(tokens):
        logging.debug("".join([("a", "b", "_")[int(t)] for t in tokens]).replace("_", " ").upper())
        return tokens + len("a_b".replace("_", "", 1).strip())

    assert_matches(function, [np.array([1, 2])], [np.array([0, 2, 1])])
