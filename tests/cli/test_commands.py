import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from tests.shapes import make_clusters

EXPECTED_LABELS = ["0"] * 14 + ["1"] * 10 + ["2"] * 6


def test_cluster_needs_only_a_file(run_cli):
    result = run_cli("cluster meters.csv")
    assert result.status == 0
    assert result.table.columns == [
        "meter",
        "cluster",
        "confidence",
        "outlier_score",
        "odd",
        "reason",
    ]
    assert result.table["meter"].to_list() == [f"{index:03}" for index in range(30)]
    assert result.table["cluster"].to_list() == EXPECTED_LABELS
    assert "Read 30 series of 24 steps" in result.err
    assert "Found 3 clusters, grouped " in result.err


def test_save_report_and_predict(run_cli):
    assert run_cli("cluster meters.csv -k 3 -o labels.csv --save m.npz --report r.html").out == ""
    assert run_cli("predict m.npz meters.csv").out == Path("labels.csv").read_text()
    assert "randomnet cluster meters.csv -k 3" in Path("r.html").read_text("utf-8")


def test_predict_applies_the_models_resample_and_split(run_cli):
    run_cli(
        "cluster meters.csv -k 2 --split 1w --resample 2d --aggregate sum -o first.csv --save m.npz"
    )
    assert run_cli("predict m.npz meters.csv").out == Path("first.csv").read_text()


def test_archive_files_are_concatenated_without_their_class_column(run_cli):
    series, classes = make_clusters([10, 10])
    # The class column would dominate the clustering if it were read as values.
    rows = np.column_stack([np.arange(20) % 2 * 1000, series])
    np.savetxt("A_TRAIN.tsv", rows[:7], delimiter="\t")
    np.savetxt("A_TEST.tsv", rows[7:], delimiter="\t")
    labels = run_cli("cluster A_TRAIN.tsv A_TEST.tsv -k 2 --method classic").table["cluster"]
    assert ((labels != labels[0]).to_numpy() == classes).all()


def test_noise_and_empty_series_are_reported(run_cli):
    noise = np.random.default_rng(0).normal(size=(80, 50))
    noise[3] = np.nan
    np.save("noise.npy", noise)
    result = run_cli("cluster noise.npy")
    assert "Found no groups" in result.err
    assert "Too little data in 1 of 80" in result.err
    assert result.table.row(3) == ("3", "-1", None, None, "false", None)


def test_demo(run_cli, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    result = run_cli("demo")
    (directory,) = tmp_path.glob("randomnet-demo-*")
    assert {path.name for path in directory.iterdir()} == {
        "labels.csv",
        "meters.csv",
        "report.html",
    }
    assert f"The report is in {directory / 'report.html'}" in result.err
    assert "Found 4 clusters" in result.err
    assert "(ARI): 1.00" in result.err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("cluster absent.csv -o out.csv", "absent.csv"),
        ("cluster meters.csv -k 31 -o out.csv", "at most 30"),
        ("cluster meters.csv -o out.xlsx", "End the name in"),
        ("cluster meters.csv -k two", "-k must be"),
        ("cluster meters.csv -o meters.csv", "also an input"),
        ("cluster meters.csv -o absent/out.csv --save m.npz", "does not exist"),
        ("cluster meters.csv -o same --save ./same", "same path"),
        ("cluster meters.csv --method classic", "Pass -k N"),
        ("cluster meters.csv -k 2 --method classic --save m.npz", "has no --save"),
        ("cluster meters.csv -k 2 --method classic --examples e.csv", "has no --examples"),
        ("cluster meters.csv --attributes absent.csv -o out.csv", "absent.csv"),
        ("cluster meters.npy --attributes meters.csv -o meters.csv", "also an input"),
        ("predict meters.npy meters.csv -o out.csv", "not a randomnet model"),
        ("evaluate meters.npy", "has no classes"),
    ],
)
def test_invalid_input_prints_an_error_and_writes_nothing(run_cli, arguments, message):
    initial_files = {path: path.read_bytes() for path in Path().iterdir()}
    result = run_cli(arguments)
    assert message in result.status
    assert result.out == ""
    assert {path: path.read_bytes() for path in Path().iterdir()} == initial_files


def test_evaluate_resumes(run_cli):
    Path("sets").mkdir()
    for name, sizes in {"two": [9, 9], "three": [9, 9, 9]}.items():
        series, classes = make_clusters(sizes)
        np.savez(f"sets/{name}.npz", X=series, y=classes)
    run_cli("evaluate sets -o scores.csv")
    first_scores = pl.read_csv("scores.csv")
    assert first_scores.select("set", "clusters", "ari").rows() == [("three", 3, 1), ("two", 2, 1)]
    first_scores.with_columns(seconds=99.0).write_csv("scores.csv")
    run_cli("evaluate sets -o scores.csv --seeds 2")
    seeds_and_seconds = pl.read_csv("scores.csv").select("seed", pl.col("seconds") == 99).rows()
    assert seeds_and_seconds == [(0, True), (0, True), (1, False), (1, False)]
    assert "not a table of results" in run_cli("evaluate sets -o meters.csv").status


def test_evaluate_reads_classes_from_a_column(run_cli):
    table = pl.read_csv("meters.csv", infer_schema=False)
    table.insert_column(1, pl.Series("kind", EXPECTED_LABELS)).write_csv("labelled.csv")
    scores = run_cli("evaluate labelled.csv --label kind --choose-k").table
    assert scores.select("method", "clusters", "ari").rows() == [("randomnet-auto", "3", "1.0000")]


def test_help_imports_no_heavy_library():
    command = [sys.executable, "-X", "importtime", "-m", "randomnet", "cluster", "--help"]
    process = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {entry.split()[-1] for entry in process.stderr.splitlines()}
    assert "--report" in process.stdout
    assert "click" in imported
    assert not imported & {"numpy", "numba", "polars", "sklearn", "matplotlib"}


def test_cluster_and_predict_do_not_import_scikit_learn(run_cli):
    run_cli("cluster meters.csv --save m.npz")
    for arguments in ("cluster meters.csv", "predict m.npz meters.csv"):
        command = [sys.executable, "-X", "importtime", "-m", "randomnet", *arguments.split()]
        process = subprocess.run(command, capture_output=True, check=True)
        imported = {entry.split()[-1] for entry in process.stderr.splitlines()}
        assert b"polars" in imported
        assert not imported & {b"sklearn", b"matplotlib", b"pandas", b"narwhals", b"rich"}
        assert b"numba.np.linalg" not in imported  # Cached kernels need no compiler.


@pytest.mark.skipif(sys.platform == "win32", reason="sends a POSIX signal")
def test_sigint_during_compilation_leaves_no_files(run_cli, tmp_path_factory):
    command = [sys.executable, "-m", "randomnet", "cluster", "meters.npy", "-o", "out.csv"]
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path_factory.mktemp("cache"))}
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=environment) as process:
        assert any("Compiling" in message for message in process.stderr)
        process.send_signal(signal.SIGINT)
        assert process.stderr.read().strip() == "Interrupted."
    assert process.returncode == 130
    assert sorted(path.name for path in Path().iterdir()) == ["meters.csv", "meters.npy"]


def test_report_contains_no_directory_names(run_cli, tmp_path):
    Path("private").mkdir()
    Path("meters.csv").rename("private/meters.csv")
    Path("private/kinds.csv").write_text("meter,kind\n001,shop\n")
    arguments = "{0}meters.csv --attributes {0}kinds.csv -o{0}out.csv --report={0}r.html --gap n/a"
    result = run_cli("cluster " + arguments.format(f"{tmp_path}/private/"))
    assert "kind, for 1 of 30 series" in result.err
    html = Path("private/r.html").read_text("utf-8")
    assert arguments.format("") in html
    assert "private" not in html


@pytest.mark.parametrize(
    "arguments",
    ["", "cluster", "cluster meters.csv --seed -1", "similar meters.csv", "demo --method x"],
)
def test_usage_error_exits_with_code_2(run_cli, arguments):
    result = run_cli(arguments)
    assert (result.status, result.err[:6]) == (2, "Usage:")


def test_boolean_read_option_is_true_false_or_inferred(run_cli):
    Path("days.csv").write_text("day,a,b\n01/02/2024,1,2\n02/03/2024,3,4\n")
    assert "--day-first or --month-first" in run_cli("inspect days.csv").status
    assert "2024-02-01 to" in run_cli("inspect days.csv --day-first").out
    assert "2024-01-02 to" in run_cli("inspect days.csv --month-first").out


def test_examples_name_the_clusters(run_cli):
    Path("examples.csv").write_text("Meter;Kind\n1;shop\n2;shop\n15;=home\n16;=home\n")
    result = run_cli("cluster meters.csv -k 3 --examples examples.csv --save m.npz")
    assert result.table["name"].to_list() == ["shop"] * 14 + ["'=home"] * 10 + [None] * 6
    assert run_cli("predict m.npz meters.csv").table["name"].equals(result.table["name"])
    Path("examples.csv").write_text("meter,name\n1,shop\n99,home\n")
    assert (
        "No series has the id '99'" in run_cli("cluster meters.csv --examples examples.csv").status
    )
