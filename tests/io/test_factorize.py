import numpy as np
import polars as pl
import pytest

from randomnet.io.reshape.factorize import Factorizer
from randomnet.io.table import Batch

ROWS = np.arange(9000)
ORDERS = {
    "runs": ROWS // 70 % 90,
    "repeating": ROWS % 50,
    "repeating, with one new id": np.where(ROWS == 7777, 50, ROWS % 50),
    "repeating across the batches' ends": ROWS % 70,
    "repeating, then backwards": np.where(ROWS < 6000, ROWS, -ROWS) % 50,
    "repeating, then fewer": ROWS % np.where(ROWS < 4000, 50, 49),
    "shuffled": np.random.default_rng(0).integers(2500, size=9000),
}


@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize("n_batches", [3, 30])
def test_codes_follow_first_appearance_for_any_row_order(order, n_batches):
    ids = [f"m{-number}" for number in ORDERS[order]]
    distinct = list(dict.fromkeys(ids))
    factorizer, codes = Factorizer(["id"]), []
    for rows in np.split(ROWS, n_batches):
        codes += factorizer.encode_batch(
            Batch(pl.DataFrame({"id": ids})[rows], "line", rows)
        ).tolist()
    assert factorizer.distinct["id"].to_list() == distinct
    assert [distinct[code] for code in codes] == ids
    assert factorizer.format_location(len(distinct) - 1) == f"line {ids.index(distinct[-1])}"
