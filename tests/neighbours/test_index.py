import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

from randomnet.compute.parallel import ThreadPool
from randomnet.neighbours.search import build_index
from tests import reference


def test_index_ranks_by_corrected_distance_and_returns_uncorrected_distance(rng):
    points, queries = rng.normal(size=(2, 203, 9)).astype(np.float32)
    index = build_index(points, np.arange(203), ThreadPool())
    expected = reference.compute_squared_distances(queries, points)
    landmarks, actual = index.find_neighbours(queries, 7)
    assert_array_equal(landmarks, (expected + index.hubness**2).argsort(axis=1)[:, :7])
    assert_allclose(actual, np.take_along_axis(expected, landmarks, axis=1), rtol=1e-4)


def test_each_near_duplicate_is_its_own_nearest_neighbour(rng):
    points = (1 + rng.normal(0, 1e-4, (100, 9))).astype(np.float32)
    index = build_index(points, np.arange(100), ThreadPool())
    neighbours = index.start_landmark_search(6, ThreadPool())()
    assert_array_equal(neighbours.landmarks[:, 0], np.arange(100))
    assert not neighbours.squared_distances[:, 0].any()
