import gzip

import numpy as np
import pytest
import xlsxwriter

from randomnet import InputError, read

VALID_CSV = "id,t,v / a,1,1 / a,2,2 / b,1,3 / b,2,4"
AMBIGUOUS_DATES_CSV = "id,date,v / a,01/02/2024,1 / a,01/03/2024,2 / b,01/02/2024,3"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        (" /  / ", "is empty"),
        ("id,t,v", "no rows of data"),
        ("id,2001,2002,2003", "no rows of data"),
        (VALID_CSV + " /  / b,3,oops", r"line 7, column 'v': 'oops' is not a number"),
        (VALID_CSV.replace("a,1,1", "a,1,oops"), r"line 2, column 'v': 'oops'"),
        (VALID_CSV + " / b,3,inf", "line 6, column 'v': the value is infinite"),
        (VALID_CSV + " / b,3", "line 6 has 2 fields where 3"),
        (VALID_CSV + " / b,3,1,5 / b,4,1", "line 6 has 4 fields where 3"),
        (VALID_CSV + ' / "b,3,1 / b,4,1', "line 6: a quote is not closed"),
        (VALID_CSV + " / b,soon,1", "line 6, column 't': 'soon' is not a time"),
        (VALID_CSV + " / b,,1", "line 6 has a value but no 't'"),
        ("id,t,v / a,1,1 / ,2,2 / b,1,3 / ,2,4", "line 3 has no id"),
        (VALID_CSV + " / b,2,5", "id 'b' has more than one value at 2.*aggregate="),
        (VALID_CSV + " / B.,3,5", "'b' and 'B.' look like one series"),
        ("t,mote,v / " + " / ".join(f"{n},{n % 3},0.{n}" for n in range(40)), 'id="mote"'),
        (AMBIGUOUS_DATES_CSV, "line 2.*'01/02/2024'.*day_first=True"),
        (AMBIGUOUS_DATES_CSV + " / b,31/02/2024,3", "line 5.*'31/02/2024' is not a time"),
        ('id,t,v / a,1,"1,234" / a,2,987 / b,1,3', "line 2.*decimal="),
        ("id,t,t / a,1,2", "2 columns are called 't'"),
        ("ann,bob / 1.5,2.5 / 3.5,4.5", 'layout="rows"'),
        ("id,v / a,1 / a,2 / b,3 / b,4", "long table.*time="),
        ("id,t0,t1,t2 / a,1,2,3 / b,3,2,1 / a,2,2,2", "more than one row has id = 'a'"),
        ("1,0.5,0.7 / 2,0.1,0.2 / 1,0.3,0.9 / 2,0.4,0.1", "'column 1' to id="),
        ("id,t,v\nZürich,1,2\n".encode("latin-1"), "line 2: this is not UTF-8"),
    ],
)
def test_invalid_text_is_rejected(read_text, text, message):
    with pytest.raises(InputError, match=rf"data\.csv.*{message}"):
        read_text(text)


def test_options_resolve_ambiguity(read_text):
    assert read_text(AMBIGUOUS_DATES_CSV, day_first=True).times[1] == np.datetime64("2024-03-01")
    assert read_text(AMBIGUOUS_DATES_CSV, day_first=False).times[1] == np.datetime64("2024-01-03")
    assert read_text('id,t,v / a,1,"1,234" / b,1,3', decimal="point").values[0, 0, 0] == 1234
    assert read_text("ann,bob / 1.5,2.5 / 3.5,4.5", layout="columns").ids == ["ann", "bob"]
    ordered = read_text("id,v / a,1 / b,3 / a,2 / b,4", layout="long")
    assert ordered.values[:, 0].tolist() == [[1, 2], [3, 4]]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"id": "meter"}, "no column 'meter'.*id, t, v"),
        ({"layout": "tall"}, "long, rows, columns"),
        ({"resample": "hourly"}, "such as"),
        ({"split": "1d"}, "plain numbers"),
        ({"sheet": "1"}, "does not apply"),
    ],
)
def test_invalid_options_are_rejected(read_text, options, message):
    with pytest.raises(InputError, match=message):
        read_text(VALID_CSV, **options)


@pytest.mark.parametrize("suffix", ["npy", "npz", "parquet", "xlsx", "csv.gz"])
def test_corrupt_files_are_rejected(read_text, suffix):
    with pytest.raises(InputError, match=rf"data\.{suffix} is damaged"):
        read_text(gzip.compress(VALID_CSV.encode())[:-12], f"data.{suffix}")


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (np.array([[1], None], object), "Python objects"),
        (np.array([["a"]]), "real numbers"),
        (np.zeros((0, 5)), "no series"),
        (np.zeros((1, 1, 1, 1)), "has shape"),
        (np.zeros((1, 20_000_001), bool), "limits"),
    ],
)
def test_invalid_arrays_are_rejected(tmp_path, array, message):
    np.save(tmp_path / "a.npy", array)
    with pytest.raises(InputError, match=message):
        read(tmp_path / "a.npy")


def test_missing_file_and_empty_directory_are_rejected(tmp_path):
    with pytest.raises(InputError, match="no such file"):
        read(tmp_path / "absent.csv")
    with pytest.raises(InputError, match="contains no file"):
        read(tmp_path)


def test_two_data_sheets_require_sheet_option(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "a.xlsx") as book:
        for title in ("North", "South"):
            sheet = book.add_worksheet(title)
            for index, row in enumerate([["id", 2001, 2002], [title, 1.5, 2.5], ["b", 3.5, 4.5]]):
                sheet.write_row(index + 2, 1, row)
    with pytest.raises(InputError, match=r"North, South.*sheet="):
        read(tmp_path / "a.xlsx")
    assert read(tmp_path / "a.xlsx", sheet="south").ids == ["South", "b"]
