"""Tables of examples and of attributes, matched to the series by id."""

import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest

from randomnet import InputError, SeriesCollection
from randomnet.io.tables.attributes import join_attributes
from randomnet.io.tables.examples import read_examples


def make_collection(**ids):
    table = pl.DataFrame(ids)
    return SeriesCollection(np.zeros((table.height or 4, 1, 3)), table if ids else None)


METERS = make_collection(meter=["007", "=1+1", "M 2", "Total"])
DAYS = make_collection(meter=["a", "a", "b", "b"], day=["2026-01-05", "2026-01-06"] * 2)
EXPECTED_EXAMPLES = {0: "shop", 1: "-x", 3: "café"}


@pytest.fixture
def write_csv(tmp_path):
    def write_text(text, encoding="utf-8"):
        (tmp_path / "table.csv").write_bytes(text.replace(" | ", "\n").encode(encoding))
        return tmp_path / "table.csv"

    return write_text


@pytest.mark.parametrize(
    "text",
    [
        "meter,name | 007,shop | '=1+1,'-x | Total,café | ",
        "\ufeffMeter;Name;note\r | 7;shop ;a\r | =1+1;-x;\r | M 2;;b\r | Total;café;c\r | ;;\r | ",
        "sep=; | My examples; |  | id;kind; | 007;shop; | =1+1;-x; | Total;café; | 007;shop;",
        '"007","shop" | "=1+1","-x" | "Total","café"',
        "name\tmeter\tcluster | shop\t007\t0 | -x\t=1+1\t0 | \tM 2\t1 | café\tTotal\t1 | ",
        "meter, name\r007, shop\r=1+1, -x\rM 2\rTotal, café\r",
    ],
)
def test_examples_in_common_csv_dialects(write_csv, text):
    assert read_examples(write_csv(text), METERS) == EXPECTED_EXAMPLES


def test_examples_from_frames_dicts_and_other_formats(tmp_path):
    names = {"007": "shop", "=1+1": "-x", "M 2": None, "Total": "café"}
    frame = pl.DataFrame({"meter": list(names), "name": list(names.values())})
    frame.write_parquet(tmp_path / "t.parquet")
    frame.write_excel(tmp_path / "t.xlsx")
    series = pd.Series(names, name="kind").rename_axis("meter")
    files = (tmp_path / "t.parquet", str(tmp_path / "t.xlsx"))
    for source in (names, frame, series, series.to_frame(), series.reset_index(), *files):
        assert read_examples(source, METERS) == EXPECTED_EXAMPLES


def test_examples_by_several_columns_or_by_position(write_csv):
    for source in (
        {("a", "2026-01-06"): "x", "b / 2026-01-05": "y"},
        write_csv("day,meter,name | 2026-01-06,a,x | 2026-01-05,b,y"),
        pl.DataFrame({"id": ["a / 2026-01-06", "b / 2026-01-05"], "name": ["x", "y"]}),
    ):
        assert read_examples(source, DAYS) == {1: "x", 2: "y"}
    for source in ({np.int64(3): 1, 0: "y"}, write_csv("series,name | 3,1 | 0,y")):
        assert read_examples(source, make_collection()) == {3: "1", 0: "y"}


def test_constant_id_column_is_optional(write_csv):
    days = make_collection(meter=["a", "a"], day=["2026-01-05", "2026-01-06"])
    for source in ({"2026-01-06": "x"}, write_csv("day,name | 2026-01-06,x")):
        assert read_examples(source, days) == {1: "x"}


def test_id_column_called_name(write_csv):
    data = make_collection(name=["Chad", "Peru"])
    for header in ("name_id,name", "name,group"):
        assert read_examples(write_csv(f"{header} | Peru,x"), data) == {1: "x"}


def test_stripped_leading_zeros_do_not_match_another_id(write_csv):
    data = make_collection(meter=["07", "007", "8", "08"])
    assert read_examples(write_csv("meter,name | 8,x | 08,y"), data) == {2: "x", 3: "y"}
    with pytest.raises(InputError, match="No series has the id '7'"):
        read_examples(write_csv("meter,name | 7,x"), data)


@pytest.mark.parametrize(
    ("text", "data", "message"),
    [
        ("meter,name | m 2,x", METERS, "table.csv: No series has the id 'm 2'.*such as 'M 2'"),
        ("meter,name | M 2,x | M 2,y", METERS, "'M 2' two names, 'x' and 'y'"),
        ("meter,name | M 2,", METERS, "names no series"),
        ("meter,name", METERS, "names no series"),
        ("meter | 007", METERS, "no column 'name'"),
        ("meter,cluster,odd,reason | 007,0,true,flat", METERS, "no column 'name'"),
        ("meter,name | 007,shops, small | Total,x", METERS, "line 2 has more fields"),
        ("meter,name | a,x", DAYS, "no column 'day'"),
        ("meter,day,name | a,1/5/2026,x", DAYS, "such as 'a / 2026-01-0"),
        ("series,name | 4,x", make_collection(), "from 0 to 3"),
        ("", METERS, "is empty"),
    ],
)
def test_invalid_example_tables_are_rejected(write_csv, text, data, message):
    with pytest.raises(InputError, match=message):
        read_examples(write_csv(text), data)


def test_invalid_example_sources_are_rejected(write_csv):
    with pytest.raises(InputError, match=r"Save it as CSV UTF-8\.$"):
        read_examples(write_csv("meter,name | 007,café", "cp1252"), METERS)
    with pytest.raises(InputError, match="two names"):
        read_examples({1: "x", "1": "y"}, make_collection())
    with pytest.raises(InputError, match="got list"):
        read_examples(["007"], METERS)


def test_example_dict_does_not_import_polars():
    program = (
        "import sys, numpy, randomnet; from randomnet.io.tables.examples import read_examples;"
        "data = randomnet.SeriesCollection(numpy.zeros((2, 1, 3)));"
        "assert read_examples({1: 'x'}, data) == {1: 'x'} and 'polars' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", program], check=True)


def test_attributes_are_joined_by_id(write_csv):
    text = "site;kind;floors;zip | Total;café;2;0150 | other;x;1;1 | 7;shop;;2100 | 7;shop;;2100"
    data = join_attributes(METERS, write_csv(text))
    assert data.attributes.rows() == [
        ("shop", None, "2100"), (None, None, None), (None, None, None), ("café", 2, "0150"),
    ]  # fmt: skip
    assert data.reading[-1][1].endswith("for 2 of 4 series")
    rejoined = join_attributes(data, pd.DataFrame({"meter": ["M 2"], "kind": ["home"]}))
    assert rejoined.attributes.row(2, named=True) == {"floors": None, "zip": None, "kind": "home"}


def test_attributes_join_on_subset_of_id_columns(write_csv):
    by_meter = join_attributes(DAYS, write_csv("meter,kind | b,y | a,x"))
    by_meter_and_day = join_attributes(by_meter, write_csv("holiday,day | yes,2026-01-06"))
    assert by_meter_and_day.attributes.rows() == [
        ("x", None),
        ("x", "yes"),
        ("y", None),
        ("y", "yes"),
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("meter,kind | x,shop", "lists none of these series.*'x'.*'007'"),
        ("meter,kind | 007,shop | 007,home", "different rows for '007'"),
        ("meter | 007", "nothing but ids"),
    ],
)
def test_invalid_attribute_tables_are_rejected(write_csv, text, message):
    with pytest.raises(InputError, match=message):
        join_attributes(METERS, write_csv(text))
