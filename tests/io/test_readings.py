"""Small input files, each with its expected collection or error in ``expected.toml``."""

import re
import tomllib
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from randomnet import InputError, read
from randomnet.io.schema import selection

CASE_DIRECTORY = Path(__file__).with_name("readings")
CASES = tomllib.loads((CASE_DIRECTORY / "expected.toml").read_text("utf-8"))["case"]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["file"])
def test_file_gives_expected_result(case):
    path, options = CASE_DIRECTORY / case["file"], case.get("options", {})
    if "error" in case:
        with pytest.raises(InputError, match=case["error"]):
            read(path, **options)
        return
    data = read(path, **options)
    assert data.ids == [key if isinstance(key, str) else tuple(key) for key in case["ids"]]
    expected = np.array(case.get("values", CASES[0]["values"]))
    assert_allclose(data.values, expected if expected.ndim == 3 else expected[:, None])
    if "channels" in case:
        assert list(data.channels) == case["channels"]
    if "times" in case:
        assert_array_equal(data.times, np.array(case["times"], data.times.dtype))
    if "classes" in case:
        assert data.classes.tolist() == case["classes"]
    for name, cells in case.get("attributes", {}).items():
        assert data.attributes[name].to_list() == cells
    assert re.search(case.get("summary", ""), "; ".join(map(" ".join, data.reading)))


def test_result_is_independent_of_detector_order(monkeypatch):
    monkeypatch.setattr(selection, "DETECTORS", selection.DETECTORS[::-1])
    for case in CASES:
        test_file_gives_expected_result(case)


def test_every_file_has_a_case():
    assert {path.name for path in CASE_DIRECTORY.iterdir()} == {"expected.toml"} | {
        case["file"] for case in CASES
    }
