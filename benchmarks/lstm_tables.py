"""Shared by the LSTM benchmarks: argument parsing and titled tables."""

import argparse
from pathlib import Path

import numpy as np
from common import print_header, print_row


def parse_arguments(description, parts=()):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("directory", type=Path, help="UCR sets as NAME.npz, each with X and y")
    parser.add_argument("--seeds", type=int, default=5)
    if parts:
        parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    return parser.parse_args()


def print_table(title, header, rows):
    print(f"\n### {title}")
    print_header(*header)
    for row in rows:
        print_row(*row)


def print_score_table(title, row_heading, columns, scores, with_mean=True):
    """Print ``scores``, which maps a row name to one or more numbers for each column."""
    if with_mean:
        scores = {**scores, "**mean**": np.mean(list(scores.values()), axis=0)}
    rows = [
        [name, *(" / ".join(f"{number:.3f}" for number in np.ravel(cell)) for cell in cells)]
        for name, cells in scores.items()
    ]
    print_table(title, [row_heading, *columns], rows)
