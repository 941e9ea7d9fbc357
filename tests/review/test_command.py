"""``randomnet review`` as a process, and the replay of its edits by ``randomnet cluster``."""

import json
import re
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import polars as pl
import pytest

from tests.cli.conftest import run_cli as run_cli
from tests.review.conftest import Client

HEADER = {
    "format": "randomnet edits",
    "version": 1,
    "parameters": {},
    "read_options": {},
    "model": None,
    "checksum": 0,
}
MERGE = {"action": "merge", "series": ["000", "029"]}


@contextmanager
def start_review(arguments):
    command = [sys.executable, "-m", "randomnet", "review", "--no-browser", *arguments.split()]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as process:
        try:
            urls = (
                match[0] for line in process.stderr if (match := re.search(r"http://\S+", line))
            )
            yield process, Client(next(urls))
        finally:
            process.kill()


def post_actions(client, *actions):
    for revision, fields in enumerate(actions):
        assert client.send_request(fields={"revision": revision} | fields).status == 303


def write_edits(*entries, **header):
    Path("edits.jsonl").write_text("\n".join(map(json.dumps, [HEADER | header, *entries])))


def test_a_killed_review_resumes_and_cluster_repeats_its_result(run_cli):
    arguments = (
        "meters.csv -k 4 --seed 3 --resample 2d --edits edits.jsonl -o labels.csv --save model.npz"
    )
    with start_review(arguments) as (_, client):
        post_actions(
            client,
            {"action": "merge", "row": [0, 29]},
            {"action": "name", "row": 14, "name": "früh"},
            {"action": "name", "row": 15, "name": "spät"},
        )
    with start_review(arguments) as (_, client):
        assert "Named 015 “spät”" in client.send_request().text
        post_actions(client, {"action": "split", "row": 0, "number": 2}, {"action": "save"})
    result = run_cli("cluster meters.csv --edits edits.jsonl")
    assert result.out == Path("labels.csv").read_text("utf-8") and "Warning" not in result.err
    assert result.table["name"][14:16].to_list() == ["früh", "spät"]
    assert run_cli("predict model.npz meters.csv").table["name"].equals(result.table["name"])


def test_without_a_file_the_edits_go_to_standard_output(run_cli):
    run_cli("cluster meters.npy -k 2 --save first.npz")
    files = set(Path().iterdir())
    with start_review("meters.npy --model first.npz") as (process, client):
        post_actions(
            client,
            {"action": "split", "row": 0, "number": 2},
            {"action": "rename", "row": 0, "name": "a"},
            {"action": "undo"},
        )
        assert (
            "no file to save to"
            in client.send_request(fields={"revision": 3, "action": "save"}).text
        )
        process.send_signal(signal.SIGINT)
        output, errors = process.communicate()
    assert process.returncode == 130 and "Traceback" not in errors
    assert set(Path().iterdir()) == files
    Path("edits.jsonl").write_text(output)
    table = run_cli("cluster meters.npy --edits edits.jsonl --save second.npz").table
    assert table["cluster"].n_unique() == 3 and "name" not in table
    assert (
        "also an input" in run_cli("cluster meters.npy --edits edits.jsonl --save first.npz").status
    )


def test_edits_follow_their_series_in_other_data(run_cli):
    pl.read_csv("meters.csv", infer_schema=False).reverse().write_csv("reversed.csv")
    write_edits(MERGE | {"rows": [1, 2]})
    result = run_cli("cluster reversed.csv --edits edits.jsonl")
    assert result.table["cluster"].to_list() == ["0"] * 6 + ["1"] * 10 + ["0"] * 14
    assert "the clusters differ" in result.err


@pytest.mark.parametrize(
    ("entries", "header", "options", "message"),
    [
        ([], {"format": "other"}, "", "not an edits file"),
        ([], {"version": 2}, "", "Upgrade"),
        ([], {"parameters": []}, "", "Line 1 of edits.jsonl is damaged"),
        ([], {"parameters": {"examples": "x"}}, "", "invalid setting 'examples'"),
        ([], {"read_options": {"id": {}}}, "", "invalid setting 'id'"),
        ([], {"model": "missing.npz"}, "", "Cannot read the model"),
        ([MERGE, 7], {}, "", "Line 3 of edits.jsonl is damaged"),
        ([{"action": "undo"}], {}, "", "Line 2 of edits.jsonl is damaged"),
        ([{"action": "skip", "series": ["x"]}], {}, "", "Action 1 of edits.jsonl: No series"),
        ([MERGE, MERGE], {}, "", "Action 2 (merge) of edits.jsonl does not apply"),
        ([], {}, "-k 2", "another value of -k"),
        ([], {}, "--resample 2d", "another value of --resample"),
        ([], {}, "--examples meters.csv", "Leave out --examples"),
        ([], {}, "--method classic -k 2", "has no --edits"),
    ],
)
def test_invalid_edits_files(run_cli, entries, header, options, message):
    write_edits(*entries, **header)
    assert message in run_cli(f"cluster meters.csv --edits edits.jsonl {options}").status


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("meters.csv -o meters.csv", "also an input"),
        ("meters.csv --edits meters.npy", "not an edits file"),
        ("meters.csv --edits a.csv -o a.csv", "same path"),
        ("meters.csv --model model.npz --save model.npz", "also an input"),
        ("meters.csv --model model.npz -k 2", "Leave out -k"),
        ("reversed.csv --model model.npz", "fitted on other series"),
    ],
)
def test_invalid_options(run_cli, arguments, message):
    run_cli("cluster meters.csv --save model.npz")
    pl.read_csv("meters.csv", infer_schema=False).reverse().write_csv("reversed.csv")
    assert message in run_cli(f"review --no-browser {arguments}").status


def test_help_and_a_replay_import_neither_the_server_nor_scikit_learn(run_cli):
    write_edits(
        {"action": "name", "series": ["000"], "name": "a"},
        {"action": "name", "series": ["001"], "name": "b"},
    )
    for arguments in ("review --help", "cluster meters.csv --edits edits.jsonl"):
        command = [sys.executable, "-X", "importtime", "-m", "randomnet", *arguments.split()]
        imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr
        assert " click" in imports and not re.search(r"\| +(tornado|sklearn)\b", imports)
