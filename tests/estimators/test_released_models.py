"""Models saved by released versions open whole. Never regenerate the files in released/.

The format 2 files were saved by commit dad2f17 from synthetic series, and expected-2.npz holds
what that commit computed with them.
"""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import randomnet

RELEASED = Path(__file__).parent / "released"
FORMAT_2_MODELS = ["pattern", "timing", "movement", "cycle", "blend", "named", "stretched", "lstm"]


@pytest.fixture(scope="module")
def expected():
    with np.load(RELEASED / "expected-2.npz") as arrays:
        return dict(arrays)


def load_released(name, should_resave, directory):
    model = randomnet.load(RELEASED / f"{name}-2.npz")
    if not should_resave:
        return model
    model.save(directory / "resaved.npz")
    return randomnet.load(directory / "resaved.npz")


@pytest.mark.parametrize("should_resave", [False, True])
@pytest.mark.parametrize("name", FORMAT_2_MODELS)
def test_format_2_model_keeps_its_results(name, should_resave, expected, tmp_path):
    model = load_released(name, should_resave, tmp_path)
    days = np.datetime64("2026-01-05") + np.arange(56)
    dated = randomnet.SeriesCollection(expected["series"], None, ("kW", "flow"), days)
    data = expected["ragged"] if name == "stretched" else dated
    assignment = model.assign(data)
    for key in ("cluster", "odd", "name"):
        assert_array_equal(getattr(assignment, key), expected[f"{name}.{key}"])
    assert_array_equal(assignment.reason != "", expected[f"{name}.reason"] != "")
    # Sums round differently on another CPU.
    for key in ("confidence", "outlier_score"):
        assert_allclose(getattr(assignment, key), expected[f"{name}.{key}"], 2e-3, 2e-3)
    for key in ("transform", "predict_proba"):
        assert_allclose(getattr(model, key)(data), expected[f"{name}.{key}"], atol=0.02)
    for key in ("labels_", "confidence_", "outlier_scores_", "odd_", "cluster_centers_"):
        assert_array_equal(getattr(model, key), expected[f"{name}.{key}"])
    assert_array_equal(np.concatenate(model.exemplars_), expected[f"{name}.exemplars_"])
    assert_array_equal(model.cut(model.n_clusters_ + 2), expected[f"{name}.cut"])


@pytest.mark.parametrize("should_resave", [False, True])
def test_format_2_regimes_keep_their_results(should_resave, expected, tmp_path):
    segmentation = load_released("regimes", should_resave, tmp_path).assign(expected["recording"])
    assert_array_equal(segmentation.labels, expected["regimes.labels"])
    confidence = segmentation.segments["confidence"].to_numpy()
    assert_allclose(confidence, expected["regimes.confidence"], atol=2e-3)
