"""The operator table covers Chainer, and the documentation follows the table."""

import runpy
from pathlib import Path

import pytest

from chainer_rules import table

SCRIPT = Path(__file__).parents[2] / "scripts" / "support_table.py"


@pytest.mark.parametrize("prefix", ["F", "L"])
def test_each_public_name_is_either_tested_or_refused(prefix):
    tested = {name for row in table.rows().values() for name in row.covers}
    tested |= table.tested_elsewhere().keys()
    refused = table.refused()
    assert not [name for name in table.public(prefix) if (name in tested) == (name in refused)]


def test_notes_are_about_public_names():
    assert {*table.refused(), *table.limits()} <= {*table.public("F"), *table.public("L")}


def test_support_page_is_current():
    script = runpy.run_path(str(SCRIPT))
    written = script["PAGE"].read_text(encoding="utf-8")
    assert written == script["page"](), "run scripts/support_table.py"
