"""Outlier scores of series relative to their nearest landmarks, and their explanations."""
