"""Tables as exported by data portals, spreadsheets and data frames."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from randomnet import InputError, read

VALUES = np.random.default_rng(0).normal(50, 9, (4, 12)).round(2) + 0.001
IDS = list("abcd")
DAYS = pd.date_range("2024-01-01", periods=12)
MONTHS = [
    "Jan Feb Mär Apr Mai Jun Jul Aug Sep Okt Nov Dez",
    "janv. févr. mars avr. mai juin juil. août sept. oct. nov. déc.",
    "Enero Febrero Marzo Abril Mayo Junio Julio Agosto Septiembre Octubre Noviembre Diciembre",
]


def make_wide_csv(names, ids=IDS, title="shop"):
    return pd.DataFrame(VALUES, pd.Index(ids, name=title), names).to_csv()


def make_long_csv(**columns):
    table = {"meter": np.repeat(IDS, 12)} | {
        name: np.resize(cells, 48) for name, cells in columns.items()
    }
    return pd.DataFrame(table | {"kwh": VALUES.ravel()}).to_csv(index=False)


def assert_expected_series(data, ids=IDS):
    assert data.ids == ids
    assert_array_equal(data.values, VALUES[:, None])


@pytest.mark.parametrize("names", MONTHS)
def test_months_in_other_languages(read_text, names):
    months = names.split()
    dated = [f"{month} 2024" for month in months]
    for text in (
        make_wide_csv(months),
        make_wide_csv(months[3:] + months[:3]),
        make_wide_csv(dated),
        make_long_csv(when=dated),
    ):
        assert_expected_series(read_text(text))


def test_unknown_step_names_are_not_dropped(read_text):
    text = make_wide_csv(
        ["jan", "feb", "mrt", "apr", "mei", "jun", "jul", "aug", "sep", "okt", "nov", "dec"]
    )
    with pytest.raises(InputError, match=r'mrt, mei .*layout="rows"'):
        read_text(text)
    assert_expected_series(read_text(text, layout="rows"))


def test_subtotal_columns_are_excluded(read_text):
    table = pd.DataFrame(VALUES, IDS, DAYS.date)
    table.insert(3, "Q1", 1.5)
    table.loc["Gesamtergebnis"] = table.loc["Average"] = 2.5
    assert_expected_series(read_text(table.to_csv()))


def test_numbered_rows_keep_their_ids(read_text):
    ids = ["101", "205", "307", "409"]
    assert_expected_series(read_text(make_wide_csv(DAYS, ids, "Kunde")), ids)


@pytest.mark.parametrize("ids", [["T", "HR", "ID", "AAPL"], ["MAR", "MON", "SUN", "label"]])
def test_series_named_like_times_or_ids(ids):
    frame = pd.DataFrame(VALUES.T, DAYS, ids).assign(IBM=VALUES[0])
    data = read(frame)
    assert data.ids == [*ids, "IBM"]
    assert_array_equal(data.values[:4, 0], VALUES)


@pytest.mark.parametrize("name", ["Stunde", "Heure", "Hora", "SettlementPeriod"])
def test_hour_column_is_combined_with_date(read_text, name):
    data = read_text(make_long_csv(date=DAYS[:2].repeat(6), **{name: range(1, 7)}))
    assert_expected_series(data)


def test_unknown_counter_column_requires_option(read_text):
    text = make_long_csv(Jahr=np.repeat([2023, 2024], 6), KW=range(1, 7))
    with pytest.raises(InputError, match=r'id="meter,KW" if .*time="Jahr,KW"'):
        read_text(text)
    assert_expected_series(read_text(text, time="Jahr,KW"))


@pytest.mark.parametrize("dates", [["12/03/24 23:00"], DAYS[:4].repeat(12)])
def test_date_attribute_is_not_time_column(read_text, dates):
    data = read_text(make_long_csv(updated=dates, year=range(2001, 2013)))
    assert_expected_series(data)
    assert data.times[0] == 2001


def test_attribute_is_not_channel_column(read_text):
    assert_expected_series(
        read_text(make_long_csv(field=np.repeat(["north", "south"], 24), date=DAYS))
    )


def test_pandas_levels_and_indexes(read_text):
    frame = pd.DataFrame(VALUES.T, DAYS, pd.Index(IDS, name="Ticker"))
    levels = pd.concat({"Close": frame.rename_axis("Date")}, axis=1, names=["Price"])
    rows = pd.concat({"Close": frame.T}, axis=1)
    for table in (levels, rows, frame.reset_index()):
        assert_expected_series(read_text(table.to_csv()))


def test_times_of_day_cannot_be_split_into_weeks(read_text):
    with pytest.raises(InputError, match="one day"):
        read_text(make_wide_csv([f"{hour}:00" for hour in range(12)]), split="1w")
