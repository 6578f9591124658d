"""What is pinned, and not refused, in code that the user cannot edit."""

import runpy

import ch2o_runtime

import pytest

from support import assert_matches, floats, refusal

SOURCE = """
def scaled(x, with_scale, negated):
    x = -x if negated else x
    return (x, 2.0) if with_scale else x


def largest_sizes(images):
    shapes = [list(image.shape) for image in images]
    largest = shapes[0]
    for shape in shapes[1:]:
        for axis, size in enumerate(shape):
            largest[axis] = max(largest[axis], size)
    return largest
"""


def functions_in(folder):
    folder.mkdir()
    (folder / "library.py").write_text(SOURCE)
    return runpy.run_path(str(folder / "library.py"))


def test_a_bool_that_a_package_tests_is_pinned(tmp_path):
    scaled = functions_in(tmp_path / "site-packages")["scaled"]

    def model(x, with_scale, doubled):
        return scaled(2 * x if doubled else x, with_scale, False)

    proto = assert_matches(model, [floats(2), False, False], [floats(3), False, True])
    with pytest.raises(ch2o_runtime.Error, match="with_scale.*pinned by library.py:4"):
        ch2o_runtime.load(proto)(floats(2), True, False)
    scaled = functions_in(tmp_path / "mine")["scaled"]
    assert "An output has one type" in refusal(model, [floats(2), False, False])


def test_the_length_of_a_list_is_pinned_for_a_package(tmp_path):
    calls = [[floats(2, 5), floats(3, 4)]], [[floats(6, 1), floats(1, 2)]]
    proto = assert_matches(functions_in(tmp_path / "site-packages")["largest_sizes"], *calls)
    with pytest.raises(ch2o_runtime.Error, match="pinned by library.py"):
        ch2o_runtime.load(proto)([floats(2, 5)])
    assert_matches(functions_in(tmp_path / "mine")["largest_sizes"], *calls, [[floats(2, 5)]])
