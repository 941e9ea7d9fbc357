"""Deliverables beside the labels: statistics, lags, a linkage and representative periods."""
