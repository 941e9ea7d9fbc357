"""Read a command's input files, as one collection or as separate recordings."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from randomnet.cli.console import print_status

if TYPE_CHECKING:
    from randomnet.series.collection import Axes, SeriesCollection


def read_collection(
    files: Sequence[Path],
    read_options: dict[str, Any],
    attributes_path: Path | None = None,
    training_axes: Axes | None = None,
) -> SeriesCollection:
    """Read files as one collection, and print a summary line.

    Parameters
    ----------
    files : sequence of Path
    read_options : dict
        Keyword arguments of ``randomnet.read``.
    attributes_path : Path, optional
        A table of attributes to join by id.
    training_axes : Axes, optional
        Of a fitted model. Its binning parameters are the defaults for ``read_options``.

    Returns
    -------
    SeriesCollection
    """
    from randomnet.cli.describe import format_summary_line
    from randomnet.io.files import detect_format
    from randomnet.io.reading import read

    training_options = training_axes.reading_options if training_axes else {}
    if training_axes and detect_format(files[0]) in ("array", "ts"):
        # An array has no timestamps, so only periods given as step counts apply to it, and only
        # if its length differs from the model's.
        counter_options = {
            name: value for name, value in training_options.items() if name == "cumulative"
        }
        data = read(files, **counter_options | read_options)
        periods = "".join(str(training_options.get(name, "")) for name in ("resample", "split"))
        if periods.isdigit() and data.values.shape[2] != training_axes.axis.n_steps:
            data = read(files, **training_options | read_options)
    else:
        data = read(files, **training_options | read_options)
    if attributes_path:
        from randomnet.io.tables.attributes import join_attributes

        data = join_attributes(data, attributes_path)
    print_status(f"Read {format_summary_line(data)}")
    return data


def read_recordings(files: Sequence[Path], read_options: dict[str, Any]) -> dict[str, Any]:
    """Read each file separately, because recordings need not share a time axis.

    The keys are the file stems, or the paths if two stems are equal.
    """
    from randomnet.io.files import get_stem, list_files
    from randomnet.regimes.inputs import read_recording

    paths = list_files(files)
    names = [get_stem(path) for path in paths]
    if len(set(names)) < len(names):
        names = list(map(str, paths))
    return {
        name: read_recording(path, **read_options) for name, path in zip(names, paths, strict=True)
    }
