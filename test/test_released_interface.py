"""What a release offered keeps working: later ones may only add, and only at the end."""

import json
import re

import pytest

from support.host import ROOT
from support.interface import describe

RELEASED = json.loads((ROOT / "test/released/e6a6ff0.json").read_text())


@pytest.mark.parametrize("name", RELEASED["functions"])
def test_a_function_keeps_its_parameters_and_columns(db, here, name):
    then, now = RELEASED["functions"][name], describe(db, name)
    assert now["columns"][: len(then["columns"])] == then["columns"]
    # One that was required may have become optional.
    assert all(
        new in (old, f"{old}?")
        for old, new in zip(then["parameters"], now["parameters"][: len(then["parameters"])], strict=True)
    )
    assert all(added.endswith("?") for added in now["parameters"][len(then["parameters"]) :])


def test_the_make_targets_stay():
    targets = re.findall(r"^(\w+):", (ROOT / "Makefile").read_text(), re.MULTILINE)
    assert set(RELEASED["make_targets"]) <= set(targets)
