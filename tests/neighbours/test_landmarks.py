import numpy as np
from numpy.testing import assert_array_equal

from randomnet import SeriesCollection
from randomnet.compute.parallel import ThreadPool
from randomnet.neighbours.landmarks import draw_landmarks
from tests.shapes import make_clusters


def test_landmark_values_stay_raw():
    values = 1000 + make_clusters([9000], length=16)[0][:, None]
    values[5] = values[6, 0, 1:] = np.nan
    landmarks = draw_landmarks(
        SeriesCollection(values),
        2,
        np.random.default_rng(0),
        ThreadPool(),
    )
    assert len(set(landmarks.rows)) == len(landmarks.rows) < 2100
    assert_array_equal(landmarks.values, values[landmarks.rows])
