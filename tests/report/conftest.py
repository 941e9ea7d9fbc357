import numpy as np
import polars as pl
import pytest

from randomnet import RandomNet, SeriesCollection, write_report
from randomnet.estimators.result import Result

MARKUP_IDS = [
    "</script><script>document.title='broken'</script>",
    '<img src=x onerror="alert(1)">',
    r"$\frac{1$ costs $5",
    "{{ 7 * 7 }} &amp; <!--",
    "_Zürich  二",
]


@pytest.fixture(scope="session")
def meters():
    """25 sines, 15 ramps and an all-NaN series, with markup in the ids and the channel name."""
    time = np.linspace(0, 1, 60)
    values = np.array([np.sin(12 * np.pi * time)] * 25 + [4 * time] * 15 + [time * np.nan])
    values += np.random.default_rng(0).normal(0, 0.1, values.shape)
    ids = [f"{MARKUP_IDS[row % 5]} #{row}" for row in range(len(values))]
    times = np.datetime64("2024-01-01") + np.arange(60)
    reading = (("Input", "<i>meters</i>.csv"),)
    data = SeriesCollection(
        values[:, None], pl.DataFrame({"id": ids}), (r"<b>$\kW$</b>",), times, reading=reading
    )
    return data, RandomNet().fit(data)


@pytest.fixture(scope="session")
def make_result():
    """A factory of a ``Result`` from labels and other fields."""

    def build_result(labels, **fields):
        labels = np.asarray(labels)
        return Result("Given", "", labels, np.arange(labels.max() + 1), **fields)

    return build_result


@pytest.fixture
def render_page(tmp_path):
    def render_report(data, model):
        write_report(tmp_path / "report.html", data, model)
        return (tmp_path / "report.html").read_text("utf-8")

    return render_report


class LazySineArray:
    """An array-like of sines, negated in odd rows, that counts the rows read from it."""

    def __init__(self, n_series, n_steps):
        self.shape, self.n_read = (n_series, 1, n_steps), 0

    def __getitem__(self, rows):
        signs = 1 - 2 * (np.arange(*rows.indices(self.shape[0])) % 2)
        self.n_read += len(signs)
        return signs[:, None, None] * np.sin(np.linspace(0, 2 * np.pi, self.shape[2]))


@pytest.fixture
def lazy_collection():
    return SeriesCollection(LazySineArray(1_000_000, 1000)), np.arange(1_000_000) % 2
