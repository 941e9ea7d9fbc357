"""Segmentation of long recordings into regimes: window features, proposals, scoring, decoding."""
