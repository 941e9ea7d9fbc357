"""A mutated table or JSON document gives a collection or an ``InputError``, and nothing else."""

import json
import random
from contextlib import suppress

import polars as pl
import pytest

from randomnet import InputError

SEEDS = range(10)
CELLS = ["", "NA", "x", "-1", "1e999", "0030", "2024-13-01", "12:00", "$5", "Total", '"', "*", "é"]
NODES = [None, 1, 2.5, "x", "2024-01-01", True, [], {}, [[]], [1, "a"], [[1, 2]], {"time": [1]}]
DATES = [f"2024-01-{day:02}" for day in range(1, 7)]
TABLES = [
    [["id", "date", "value"], *([key, date, "1.5"] for key in "ab" for date in DATES)],
    [["id", *DATES], *([key, *"123456"] for key in "abc")],
    [["date", "a", "b"], *([date, "1.5", str(index)] for index, date in enumerate(DATES))],
]
DOCUMENTS = [
    [{"id": key, "date": date, "value": 1.5} for key in "ab" for date in DATES[:3]],
    [{"id": key, "points": [{"date": date, "value": 2} for date in DATES[:3]]} for key in "ab"],
    {
        "data": [
            {"metric": {"id": key}, "values": [[1.7e9 + i, "1"] for i in range(3)]} for key in "ab"
        ]
    },
]


def mutate_table(rows, rng):
    rows = [list(row) for row in rows]
    for _ in range(rng.randint(1, 3)):
        row, column = rng.randrange(len(rows)), rng.randrange(len(rows[0]))
        match rng.randrange(5):
            case 0:
                rows.insert(rng.randrange(len(rows)), list(rows[row]))
            case 1:
                rows = rows[: row + 1]
            case 2:
                cell = rng.choice(CELLS)
                rows[1:] = [[*cells[:column], cell, *cells[column + 1 :]] for cells in rows[1:]]
            case _:
                rows[row][column] = rng.choice(CELLS)
    return "\n".join(map(",".join, rows))


def mutate_node(node, rng):
    if rng.random() < 0.2 or not isinstance(node, list | dict) or not node:
        return rng.choice([*NODES, [node], {"value": node}])
    if isinstance(node, dict):
        key = rng.choice(list(node))
        return node | {rng.choice([key, key, "id", "value"]): mutate_node(node[key], rng)}
    seed = rng.random()  # The same mutation of every item keeps the list's type uniform.
    return [
        mutate_node(item, random.Random(seed)) if seed < 0.8 or not i else item
        for i, item in enumerate(node)
    ]


@pytest.mark.parametrize("seed", SEEDS)
def test_mutated_input_is_read_or_rejected(read_text, seed):
    rng = random.Random(seed)
    for _ in range(20):
        options = rng.choice(
            [{}, {}, {"aggregate": "count"}, {"resample": "1w", "aggregate": "sum"}]
        )
        with suppress(InputError):
            read_text(mutate_table(rng.choice(TABLES), rng), **options)
        with suppress(InputError):
            read_text(json.dumps(mutate_node(rng.choice(DOCUMENTS), rng)), "data.json", **options)


def test_a_thousand_text_columns(read_text):
    rng = random.Random(0)
    columns = {f"note {index}": rng.choices(["ab", "cd", "ef"], k=24) for index in range(1000)}
    keys = {"id": list("abcd") * 6, "date": sorted(DATES * 4), "value": [1.5] * 24}
    assert read_text(pl.DataFrame(columns | keys).write_csv()).ids == list("abcd")
