"""Rendering of the report as one self-contained HTML file."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from html import escape
from os import PathLike
from typing import Any

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined, Template

from randomnet import __version__
from randomnet.errors import Parameter, format_flag, format_message
from randomnet.io.atomic import write_atomically
from randomnet.report.cluster_page import ClusterPageBuilder
from randomnet.report.cluster_summaries import ClusterSummaries
from randomnet.report.colours import N_MARKERS, format_colour_style, get_colour
from randomnet.report.member_table import serialize_member_table
from randomnet.report.summary import describe_clusters
from randomnet.report.validation import resolve_result
from randomnet.series.formatting import format_number, format_percent

_MAX_PAGE_BYTES = 9_900_000


@dataclass(frozen=True)
class Report:
    """A rendered page: its ``html``, and the ``path`` that it was written to, if any."""

    path: str | PathLike[str] | None
    html: str = field(repr=False)

    def _repr_html_(self) -> str:
        # Without a base of its own, a link to a section would load the notebook into the frame.
        page = self.html.replace("<head>", '<head><base href="about:srcdoc">', 1)
        return (
            '<iframe title="randomnet report" style="width:100%;height:720px;border:0" '
            'sandbox="allow-scripts allow-downloads allow-forms allow-modals" '
            f'srcdoc="{escape(_encode_page(page).decode())}"></iframe>'
        )


def write_report(
    path: str | PathLike[str] | None,
    data: Any,
    model: Any,
    command: str | None = None,
    *,
    attributes: Sequence[str] = (),
) -> Report:
    """Write one self-contained HTML page that shows a fitted model's clusters or regimes.

    Parameters
    ----------
    path : path or None
        Replaced only once the page is complete. None writes no file.
    data : array, list of arrays, data frame or SeriesCollection
        The training data. Only a sample of a large cluster is read.
    model : fitted estimator, the result of its ``assign``, labels, or Representatives
        With the result of ``assign``, ``data`` is the new series, and the page compares them with
        the model. Plain labels, such as ``model.cut(6)``, are integers or names.
    command : str, optional
        The command line that reproduces the run. By default the page shows the Python call.
    attributes : sequence of str, optional
        Attributes to include although they identify series, such as a name or an account number.

    Returns
    -------
    Report
        A notebook displays it inline, and then holds the page's data.

    Raises
    ------
    InputError
        If the model was not fitted on this many series, or the file cannot be written.
    """
    is_regimes = hasattr(model, "n_regimes")  # The estimator, or its segmentation.
    render = _render_regime_page if is_regimes else partial(render_cluster_page, named=attributes)
    page = render(data, model, command)
    if path is not None:
        with write_atomically(path) as temporary_path:
            temporary_path.write_bytes(_encode_page(page))
    return Report(path, page)


def render_cluster_page(
    data: Any,
    model: Any,
    command: str | None,
    named: Sequence[str],
    template: Template | None = None,
) -> str:
    result = resolve_result(model)
    builder = ClusterPageBuilder(ClusterSummaries(data, result), named)
    format_parameter = format_flag if command else str
    render = partial(
        (template or load_template("cluster_page.html")).render,
        **builder.build_context(),
        command=command or result.call,
        format_k=lambda k: format_parameter(Parameter("n_clusters", k)),
        examples_flag=format_flag(Parameter("examples", "examples.csv")),
        sentences=[
            format_message(sentence, format_parameter) for sentence in describe_clusters(result)
        ],
    )
    serialize_table = partial(
        serialize_member_table,
        builder.data,
        result,
        builder.embedded.rows,
        branches=builder.branches,
    )
    member_table = serialize_table(_MAX_PAGE_BYTES)
    page = render(member_table=member_table)
    if (excess_bytes := len(_encode_page(page)) - _MAX_PAGE_BYTES) > 0:
        page = render(member_table=serialize_table(len(member_table.payload) - excess_bytes))
    return page


def _render_regime_page(data: Any, model: Any, command: str | None) -> str:
    # Imported lazily, so that a cluster report does not load them.
    from randomnet.estimators.segmentation import Segmentation
    from randomnet.report.regime_page import build_regime_context

    segmentation = model if isinstance(model, Segmentation) else model.assign(data)
    return load_template("regime_page.html").render(
        **build_regime_context(segmentation), command=command or segmentation.call
    )


def load_template(name: str, package: str = "randomnet.report", **variables: Any) -> Template:
    """Load a template from the assets of ``package``. It may extend the report's."""
    environment = Environment(
        loader=ChoiceLoader(
            [PackageLoader(source, "assets") for source in (package, "randomnet.report")]
        ),
        autoescape=True,
        undefined=StrictUndefined,
        optimized=False,  # A page is rendered once, so constant folding would only cost time.
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        {
            "thousands": "{:,}".format,
            "percent": format_percent,
            "number": format_number,
            "colour": get_colour,
            "colour_style": format_colour_style,
        }
    )
    return environment.get_template(
        name, globals={"version": __version__, "n_markers": N_MARKERS} | variables
    )


def _encode_page(page: str) -> bytes:
    # ``command`` may hold a file name with surrogate escapes, which UTF-8 cannot encode.
    return page.encode("utf-8", "replace")
