import numpy as np
import polars as pl

import randomnet


def test_similar_matches_the_python_api(run_cli):
    data = randomnet.read("meters.csv")
    expected = randomnet.RandomNet().fit(data).similar(data, "017", 3).ids
    result = run_cli("similar meters.csv --to 017 -n 3")
    assert (result.status, result.table.columns) == (0, ["meter", "distance"])
    assert result.table["meter"].to_list() == expected
    run_cli("cluster meters.csv --save model.npz")
    assert run_cli("similar meters.csv --to 017 -n 3 --model model.npz").out == result.out
    assert len(run_cli("similar meters.npy --to 17").table["series"]) == 5


def test_similar_rejects_an_unknown_id_and_overwriting_its_input(run_cli):
    assert "such as '017'" in run_cli("similar meters.csv --to 17").status
    assert run_cli("similar meters.csv --to 017 -o meters.csv").status.startswith("Error")


def test_similar_accepts_a_partial_id_that_is_unique(run_cli):
    table = pl.read_csv("meters.csv", infer_schema=False).with_columns(
        meter=pl.Series(["a", "b"] * 14 + ["Georgia", "Lyon"])
    )
    sites = [f"s{index // 2}" for index in range(28)] + ["s0", "Georgia"]
    table.insert_column(0, pl.Series("site", sites)).write_csv("sites.csv")
    full_id_result = run_cli("similar sites.csv --to Georgia --to Lyon")
    assert (full_id_result.status, full_id_result.out) == (
        0,
        run_cli("similar sites.csv --to Lyon").out,
    )
    assert "No one series has the id 'Georgia'" in run_cli("similar sites.csv --to Georgia").status
    assert "such as 'Georgia / Lyon'" in run_cli("similar sites.csv --to Gorgia/Lyon").status


def test_similar_rejects_two_ids_and_a_regime_model(run_cli):
    assert "names one series" in run_cli("similar meters.csv --to 001 --to 002").status
    np.save("recording.npy", np.random.default_rng(0).normal(size=600))
    run_cli("regimes recording.npy -k 2 --save regimes.npz")
    assert "model of regimes" in run_cli("similar meters.csv --to 001 --model regimes.npz").status
