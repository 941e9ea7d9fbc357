"""``randomnet demo``: cluster a file of synthetic electricity meters."""

import tempfile
from pathlib import Path
from typing import TYPE_CHECKING

import click

from randomnet.cli import options
from randomnet.cli.cluster import cluster
from randomnet.cli.console import print_status

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

# For each class: its number of meters, and its peaks as (hour, width in hours, kW).
_METER_CLASSES = {
    "home": (240, [(7.5, 1.0, 0.8), (19.0, 2.0, 1.6)]),
    "office": (150, [(10.0, 2.0, 1.5), (14.5, 2.5, 1.5)]),
    "solar": (80, [(12.5, 2.8, -1.5), (19.5, 1.5, 1.0)]),
    "bakery": (30, [(4.0, 1.8, 2.2)]),
}
_MISSING_FRACTION = 0.03


@click.command()
@options.report_option
@click.pass_context
def demo(context: click.Context, report_path: Path | None) -> None:
    """Cluster a file of synthetic electricity meters and write a report, in a temporary
    directory."""
    import polars as pl
    from sklearn.metrics import adjusted_rand_score

    options.check_output_paths([report_path], [])
    directory = Path(tempfile.mkdtemp(prefix="randomnet-demo-"))
    meters_path, labels_path = directory / "meters.csv", directory / "labels.csv"
    classes = _write_meters(meters_path)
    print_status(
        f"Made a day of readings for {len(classes)} meters of {len(_METER_CLASSES)} kinds "
        f"in {meters_path}."
    )
    context.invoke(
        cluster,
        files=(meters_path,),
        output_path=labels_path,
        report_path=report_path or directory / "report.html",
    )
    score = adjusted_rand_score(classes, pl.read_csv(labels_path.read_bytes())["cluster"])
    print_status(
        f"The labels are in {labels_path}. Agreement with the true kinds (ARI): {score:.2f}"
    )
    print_status(
        "Now try your own: randomnet cluster meters.csv -o labels.csv --report report.html"
    )


def _write_meters(path: Path) -> NDArray[np.str_]:
    """Write a day of 15-minute readings as a long table, and return each meter's class."""
    import numpy as np
    import polars as pl

    rng, hours = np.random.default_rng(0), np.arange(96) / 4
    class_sizes = [size for size, _ in _METER_CLASSES.values()]
    classes = rng.permutation(np.repeat(list(_METER_CLASSES), class_sizes))
    values = 0.4 + rng.normal(0, 0.1, (len(classes), len(hours)))
    for readings, class_name in zip(values, classes, strict=True):
        for hour, width, power in _METER_CLASSES[class_name][1]:
            offsets = (hours - hour - rng.normal(0, 0.4)) / width
            readings += power * rng.uniform(0.8, 1.2) * np.exp(-(offsets**2))
    times = np.datetime64("2026-03-02T00:00", "us") + np.arange(96) * np.timedelta64(15, "m")
    columns = {
        "meter": np.repeat([f"M{index:03}" for index in range(len(classes))], len(hours)),
        "kind": np.repeat(classes, len(hours)),
        "time": np.tile(times, len(classes)),
        "kW": values.ravel().round(3),
    }
    table = pl.DataFrame(columns).filter(rng.random(values.size) >= _MISSING_FRACTION)
    table.write_csv(path, datetime_format="%Y-%m-%d %H:%M")
    return classes
