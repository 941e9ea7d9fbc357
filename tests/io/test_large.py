"""Inputs that stay on disk, with lowered size thresholds."""

import gc
import pickle
import tempfile
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_array_equal

from randomnet import InputError, read
from randomnet.io import table
from randomnet.io.formats import delimited, parquet
from randomnet.series import storage

VALUES = np.random.default_rng(0).normal(size=(300, 12))
IDS = [f"line\n{n}" for n in range(300)]
WIDE = pl.DataFrame({"id": IDS, **{f"t{n}": column for n, column in enumerate(VALUES.T)}})
LONG = WIDE.unpivot(index="id", variable_name="time")


@pytest.fixture(autouse=True)
def temporary_directory(tmp_path, monkeypatch):
    monkeypatch.setattr(storage, "MEMORY_BYTES", 5000)
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 8000)
    monkeypatch.setattr(parquet, "_MAX_LOADED_CELLS", 3600)
    monkeypatch.setattr(table, "BATCH_CELLS", 1000)
    (tmp_path / "temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "temporary"))
    return tmp_path / "temporary"


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
@pytest.mark.parametrize("frame", [WIDE, LONG, LONG.sort("id", maintain_order=True)])
def test_tables_spill_to_disk(tmp_path, temporary_directory, frame, suffix):
    getattr(frame, f"write_{suffix}")(tmp_path / f"a.{suffix}")
    data = read(tmp_path / f"a.{suffix}")
    assert data.ids == frame["id"].unique(maintain_order=True).to_list()
    pickled_reference = pickle.dumps(data.values.by_path)
    assert len(pickled_reference) < 1000
    copy = pickle.loads(pickled_reference)
    with ThreadPoolExecutor(3) as pool:
        chunks = list(pool.map(lambda start: copy[start : start + 70], range(0, 300, 70)))
    assert_array_equal(np.concatenate(chunks)[:, 0], VALUES[[IDS.index(key) for key in data.ids]])
    pickled_data = pickle.dumps(data)
    del data
    gc.collect()
    assert not list(temporary_directory.iterdir())
    assert_array_equal(pickle.loads(pickled_data).values, np.concatenate(chunks))


def test_arrays_are_read_in_place(tmp_path, temporary_directory):
    files = [tmp_path / "a.npy", tmp_path / "b.npy"]
    np.save(files[0], VALUES[:100])
    np.save(files[1], VALUES[100:])
    values = read(files).values
    assert_array_equal(values[90:110][:, 0], VALUES[90:110])
    assert not any(file.stat().st_size for file in temporary_directory.iterdir())
    files[1].write_bytes(files[1].read_bytes()[:500])
    with pytest.raises(InputError, match=r"b\.npy is damaged"):
        values[250:260]


def test_error_in_later_block_names_its_line(tmp_path):
    (tmp_path / "a.csv").write_text(LONG.write_csv() + "x,t0,oops\n")
    with pytest.raises(InputError, match=f"line {2 * LONG.height + 2}, column 'value'"):
        read(tmp_path / "a.csv")
