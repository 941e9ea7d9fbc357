"""Column names and values whose role depends on the rest of the table."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from randomnet import InputError

VALUES = np.random.default_rng(0).uniform(10, 90, 36).round(2)
DAYS = pd.date_range("2024-03-01", periods=12)
LONG = pd.DataFrame({"site": np.repeat([*"abc"], 12), "date": np.tile(DAYS, 3), "value": VALUES})
ROWS = np.arange(36)


def make_csv(frame=LONG, **columns):
    return frame.assign(**columns).to_csv(index=False)


@pytest.mark.parametrize("name", ["Q", "grade", "approval level", "Grade Code", "quality_level"])
@pytest.mark.parametrize("frame", [LONG, LONG[:12].drop(columns="site")], ids=["long", "columns"])
def test_probable_flag_column_requires_option(read_text, frame, name):
    table = make_csv(frame, **{name: np.where(frame.index % 5, 1200, 900)})
    with pytest.raises(InputError, match=f'ignore="{name}".*value='):
        read_text(table)
    assert_array_equal(read_text(table, ignore=name).values.ravel(), frame["value"])
    assert read_text(table, value=["value", name]).values.size == 2 * len(frame)


@pytest.mark.parametrize("cells", [VALUES[::-1], ROWS * 7 % 31, ROWS % 5 + 1])
@pytest.mark.parametrize("name", ["Q", "grade", "approval"])
def test_measurements_under_flag_name_are_channel(read_text, name, cells):
    assert read_text(make_csv(**{name: cells})).channels == ("value", name)


def test_constant_grade_is_attribute(read_text):
    assert read_text(make_csv(grade=ROWS // 24)).attributes["grade"].to_list() == [0, 0, 1]


@pytest.mark.parametrize(
    ("name", "labels", "shape"),
    [
        ("sensor_type", ("ax", "ay"), (3, 2, 12)),
        ("Sensor Kind", ("ax", "ay"), (3, 2, 12)),
        ("kind", ("vibration", "rpm"), (3, 2, 12)),
        ("kind", ("retail", "online"), (6, 1, 12)),
        ("sensor", ("s1", "s2"), (6, 1, 12)),
    ],
)
def test_sensor_type_names_channels(read_text, name, labels, shape):
    frame = pd.concat(LONG.assign(**{name: label}) for label in labels)
    assert read_text(make_csv(frame)).values.shape == shape


def test_reading_type_names_no_channels(read_text):
    data = read_text(make_csv(reading_type=np.where(ROWS % 5, "actual", "estimated")))
    assert_array_equal(data.values, VALUES.reshape(3, 1, 12))


def test_constant_sensor_type_is_attribute(read_text):
    data = read_text(make_csv(sensor_type=np.repeat(["ax", "ay", "ax"], 12)))
    assert (data.values.shape, data.attributes.columns) == ((3, 1, 12), ["sensor_type"])


def test_out_of_range_999_is_sentinel(read_text):
    data = read_text(make_csv(value=np.where(ROWS % 7, VALUES, 999)))
    assert_array_equal(data.values.ravel(), np.where(ROWS % 7, VALUES, np.nan))
    assert dict(data.reading)["Marks"] == "999 as a gap (6)"


def test_plausible_999_is_value(read_text):
    prices = np.where(ROWS < 12, 999, VALUES)
    assert_array_equal(read_text(make_csv(value=prices)).values.ravel(), prices)
    visits = pd.DataFrame({"date": DAYS, "north": [999, *VALUES[:11]], "south": VALUES[:12] * 9})
    assert read_text(make_csv(visits)).values[0, 0, 0] == 999
