"""The examples in the README, the manual and the docstrings run as written.

``REMAKE_PICTURES=1 pytest tests/test_docs.py -k tutorial`` also regenerates the tutorial's images.
"""

import doctest
import io
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import randomnet
from tests.shapes import make_clusters

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
TUTORIALS = sorted((ROOT / "docs" / "tutorial").glob("*.md"))


def extract_code_blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def run_shell_examples(page):
    for line in "".join(extract_code_blocks(page, "sh")).splitlines():
        subprocess.run([sys.executable, "-m", *shlex.split(line, comments=True)], check=True)


def parametrize_pages(language):
    pages = [page for page in PAGES if extract_code_blocks(page, language)]
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


@pytest.fixture
def series(tmp_path, monkeypatch):
    """Change to a directory with the files that the examples refer to."""
    monkeypatch.chdir(tmp_path)
    series, classes = make_clusters([14, 10, 6], length=48)
    hours = pd.date_range("2026-01-05", periods=48, freq="h", name="time")
    wide = pd.DataFrame(series.T, hours).add_prefix("M").rename_axis(columns="meter")
    for name in ("meters.csv", "new.csv"):
        wide.stack().rename("kW").to_csv(name)
    np.save("series.npy", series)
    np.savez("labelled.npz", X=series, y=classes)
    return series


@parametrize_pages("python")
def test_python_examples(page, series):
    namespace = {"randomnet": randomnet, "series": series, "new": series, "features": series}
    for code_block in extract_code_blocks(page, "python"):
        exec(code_block, namespace)


@parametrize_pages("sh")
def test_shell_examples(page, series):
    run_shell_examples(page)


@pytest.mark.parametrize("page", TUTORIALS, ids=lambda page: page.stem)
def test_tutorial_output_matches_its_page(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    namespace = {}
    exec("".join(extract_code_blocks(page, "python")), namespace)
    assert capsys.readouterr().out == "".join(extract_code_blocks(page, "text"))
    image = io.BytesIO()
    namespace["figure"].savefig(image, format="png", dpi=80)
    if os.environ.get("REMAKE_PICTURES"):
        quantized = Image.open(image).quantize(128, Image.Quantize.FASTOCTREE)
        quantized.save(page.with_suffix(".png"), optimize=True)
    run_shell_examples(page)


@pytest.mark.parametrize(
    "name",
    [
        "RandomNet",
        "ClassicRandomNet",
        "LSTMClusterer",
        "UnbalancedKMeans",
        "read",
        "select_representatives",
    ],
)
def test_docstring_examples(name):
    results = doctest.testmod(sys.modules[getattr(randomnet, name).__module__])
    assert results.attempted > 0
    assert results.failed == 0


@pytest.mark.parametrize("page", PAGES + TUTORIALS, ids=lambda page: page.name)
def test_relative_links_exist(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_reference_lists_every_public_name():
    page = (ROOT / "docs" / "reference.md").read_text()
    assert set(re.findall(r"^::: randomnet\.(\w+)$", page, re.MULTILINE)) == set(randomnet.__all__)
