"""Landmarks, nearest-neighbour search, the kNN graph and the kNN classifier."""
