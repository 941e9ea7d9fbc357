"""Untrained networks and transforms that turn series into features."""
