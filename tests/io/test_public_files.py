import csv

import numpy as np
import pytest

from randomnet import InputError, read


@pytest.mark.parametrize(
    ("name", "ids", "shape", "total"),
    [
        ("long_fx_monthly.csv", ["Country"], (34, 1, 666), 37_692_167.341),
        (
            "wide_dates_jhu_deaths.csv",
            ["Province/State", "Country/Region"],
            (286, 1, 1143),
            4_419_814_818,
        ),
        ("worldbank_fertility.csv", ["Country Name"], (264, 1, 58), 55_163.585),
        ("long_multivariate_gapminder.tsv", ["country"], (187, 3, 58), 216_141.635),
    ],
)
def test_public_tables_have_expected_shape_and_sum(shared_data_directory, name, ids, shape, total):
    data = read(shared_data_directory / "tables" / name)
    assert (data.id_table.columns, data.values.shape) == (ids, shape)
    assert np.nansum(data.values[:, 0]) == pytest.approx(total, abs=1e-3)


def test_archive_files(shared_data_directory):
    files = sorted((shared_data_directory / "archive-format").glob("Dodger*"), reverse=True)
    data, expected = read(files), np.vstack([np.loadtxt(file) for file in files])
    np.testing.assert_array_equal(data.values[:, 0], expected[:, 1:])
    np.testing.assert_array_equal(data.classes, expected[:, 0])


def test_exports_match_expected_csv(shared_data_directory):
    with (shared_data_directory / "exports" / "expected.csv").open(encoding="utf-8") as file:
        cases = list(csv.DictReader(file))
    assert cases
    for case in cases:
        try:
            data = read(
                shared_data_directory / "exports" / case["file"], encoding=case["encoding"] or None
            )
        except InputError as error:
            assert case["may_stop_naming"] and case["may_stop_naming"] in str(error)
            continue
        shape = "x".join(map(str, data.values.shape))
        assert shape in (case["shapes"] or shape).split(), case["file"]
        assert np.nansum(data.values) == pytest.approx(float(case["sum"]), abs=0.01), case["file"]
