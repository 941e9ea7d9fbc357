import numpy as np
import pytest

from randomnet.evaluation.runs import find_datasets
from randomnet.evaluation.scores import score_labels


def test_scores_use_optimal_matching():
    scores = score_labels(np.array(list("aaaabb")), np.array([1, 1, 1, 0, 0, 0]))
    assert scores["accuracy"] == pytest.approx(5 / 6)
    assert scores["f_score"] == pytest.approx((6 / 7 + 4 / 5) / 2)
    assert scores["rand_index"] == pytest.approx(10 / 15)


def test_unlabelled_series_count_as_errors():
    assert score_labels(np.array([0, 0, 1, 1]), np.array([0, 0, -1, -1]))["accuracy"] == 0.5


def test_train_and_test_files_form_one_dataset(tmp_path):
    (tmp_path / "A").mkdir()
    files = [tmp_path / name for name in ("A/A_TRAIN.tsv", "A/A_TEST.tsv", "B.npz", "notes.csv")]
    for file in files:
        file.touch()
    assert find_datasets([tmp_path]) == {"A": files[:2], "B": files[2:3]}
