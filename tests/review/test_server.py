"""The review's actions and guards, over HTTP."""

import re
from urllib.parse import urlsplit

import numpy as np
import polars as pl
import pytest

import randomnet
from randomnet.review.journal import parse_actions, read_journal
from randomnet.review.server import ReviewServer


def get_series_names(client):
    clustering = client.session.history.clustering
    return [clustering.names_by_number.get(number, "") for number in clustering.labels[:60]]


def get_status_text(client):
    return re.search(r'(?s)id="status".*?>(.*?)</p>', client.send_request().text)[1]


def test_it_listens_on_loopback_with_a_new_token_and_reports_a_used_port():
    first, second = ReviewServer(), ReviewServer()
    address, port = first.listener.getsockname()
    with pytest.raises(randomnet.InputError, match=f"Cannot listen on port {port}"):
        ReviewServer(port)
    first.close()
    second.close()
    assert address == "127.0.0.1"
    assert first.token != second.token and len(first.token) >= 32


@pytest.mark.parametrize(
    ("options", "word"),
    [
        ({"path": "/"}, "token"),
        ({"path": "/wrong/"}, "token"),
        ({"path": "/%C3%A9/report"}, "token"),
        ({"Host": "example.invalid"}, "Host"),
        ({"Host": "localhost"}, "Host"),
        ({"Origin": "http://example.invalid"}, "Origin"),
        ({"Origin": "http://127.0.0.1"}, "Origin"),
        ({"Origin": "null"}, "Origin"),
    ],
)
def test_guards_reject_reading_and_posting(client, tmp_path, options, word):
    for fields in (None, {"revision": 0, "action": "save"}):
        response = client.send_request(fields=fields, **options)
        assert response.status == 403 and word in response.text
        assert urlsplit(client.url).path not in response.text
    assert list(tmp_path.iterdir()) == []


def test_other_requests(client, tmp_path):
    fields = {"revision": 0, "action": "save"}
    assert client.send_request(fields=fields, Origin=None).status == 403
    assert client.send_request("report", fields).status == 404
    assert client.send_request("../labels.csv").status == 404
    assert client.send_request(fields=fields, method="PUT").status == 405
    response = client.send_request(
        "?revision=0&action=save", Host=f"localhost:{urlsplit(client.url).port}"
    )
    assert response.status == 200 and response.headers["Cache-Control"] == "no-store"
    assert "frame-ancestors 'none'" in response.headers["Content-Security-Policy"]
    assert list(tmp_path.iterdir()) == []


def test_a_bad_action_gets_an_error_and_changes_nothing(client, tmp_path):
    client.post_action("rename", row=0, name="taken")
    before = client.session.history.clustering, (tmp_path / "edits.jsonl").read_bytes()
    for action, fields, message in [
        ("delete", {}, "must be one of"),
        ("name", {"row": 1, "name": "  "}, "name is empty"),
        ("name", {"row": 1, "name": "a\nb"}, "one line"),
        ("name", {"row": 1, "name": "a" * 101}, "at most 100"),
        ("name", {"row": 1, "name": b"\xff"}, "Invalid unicode"),
        ("name", {"row": 60, "name": "a"}, "too few values"),
        ("name", {"row": 61, "name": "a"}, "from 0 to 60"),
        ("name", {"row": -1, "name": "a"}, "whole number"),
        ("name", {"name": "a"}, "takes 1 series"),
        ("merge", {"row": 0}, "at least two"),
        ("merge", {"row": [0, 0]}, "two different"),
        ("split", {"row": 0, "number": 50}, "at most 20"),
        ("split", {"row": 0, "number": "2.5"}, "whole number"),
        ("rename", {"row": 59, "name": "taken"}, "both be named"),
        ("alternative", {"number": 9}, "from 0 to"),
    ]:
        response = client.post_action(action, **fields)
        assert response.status == 400 and message in response.text, message
    outdated = client.post_action("undo", revision=0)
    assert outdated.status == 409 and "out of date" in outdated.text
    assert (client.session.history.clustering, (tmp_path / "edits.jsonl").read_bytes()) == before


def test_an_action_that_cannot_be_recorded_is_not_applied(client, tmp_path):
    client.session.journal.path = tmp_path / "missing" / "edits.jsonl"
    response = client.post_action("merge", row=[0, 59])
    assert response.status == 400 and "Cannot write" in response.text
    assert client.session.history.actions == []
    assert "no answer or edit to undo" in client.post_action("undo").text


def test_answers_regroup_the_series_and_undo_restores_them(client, meters):
    for row in (0, 1, 20, 21, 40, 41):
        assert client.post_action("name", row=row, name=["low", "high"][row % 2]).status == 303
    assert get_series_names(client) == ["low", "high"] * 30
    for _ in range(6):
        client.post_action("undo")
    assert client.session.history.clustering is meters[1]
    assert read_journal(client.session.journal.path)[1] == []


def test_the_page_counts_who_moved(client):
    client.post_action("name", row=59, name="a")
    assert "No series moved" in get_status_text(client)
    client.post_action("name", row=0, name="a")
    assert "20 series moved" in get_status_text(client)
    client.post_action("undo")
    assert re.search("Undone.*20 series moved", get_status_text(client))
    client.post_action("rename", row=59, name="b")
    assert "No series moved" in get_status_text(client)


def test_edits_outlast_later_answers(client):
    client.post_action("rename", row=0, name="sine")
    client.post_action("rename", row=20, name="square")
    client.post_action("name", row=40, name="low ramp")
    client.post_action("name", row=41, name="high ramp")
    assert (
        get_series_names(client) == ["sine"] * 20 + ["square"] * 20 + ["low ramp", "high ramp"] * 10
    )
    client.post_action("merge", row=[40, 41])
    client.post_action("rename", row=40, name="ramp")
    client.post_action("name", row=21, name="sine")
    assert get_series_names(client)[:20] == ["sine"] * 20
    assert get_series_names(client)[21] == "sine" and "square" in get_series_names(client)
    assert get_series_names(client)[40:] == ["ramp"] * 20


def test_no_question_repeats_until_none_is_left(client):
    history, rows = client.session.history, []
    while (row := history.suggest_row()) is not None:
        rows.append(row)
        client.post_action("skip", row=row)
    assert sorted(rows) == list(range(60))
    assert "No series is left" in client.send_request().text


def test_saving_writes_only_the_named_files(client, meters, tmp_path):
    data, _ = meters
    client.post_action("split", row=0, number=2)
    client.post_action("rename", row=0, name="=SUM(A1)")
    client.post_action("save", name="other.csv", output="other.csv")
    history = client.session.history
    assert {path.name for path in tmp_path.iterdir()} == {"edits.jsonl", "labels.csv", "model.npz"}
    table = pl.read_csv(tmp_path / "labels.csv")
    assert np.array_equal(table["cluster"], history.clustering.labels)
    assert table["name"][0] == "'=SUM(A1)"
    assert np.array_equal(randomnet.load(tmp_path / "model.npz").predict(data), table["cluster"])
    path = tmp_path / "edits.jsonl"
    assert parse_actions(read_journal(path)[1], data, path) == history.actions
    assert client.send_request("edits.jsonl").text == path.read_text("utf-8")
