"""The description of a similarity that is shown to the user."""

from collections.abc import Mapping

from randomnet.series.calendar import DAY, HOUR, MONTH, WEEK, YEAR
from randomnet.series.time_axis import TimeAxis
from randomnet.similarity.base import Encoder
from randomnet.similarity.blend import BlendEncoder
from randomnet.similarity.cycle import CycleEncoder
from randomnet.similarity.derived import DerivedEncoder
from randomnet.similarity.trajectory import TrajectoryEncoder

FREQUENCY_PREFIXES = {
    HOUR: "hourly ", DAY: "daily ", WEEK: "weekly ", MONTH: "monthly ", 3 * MONTH: "quarterly ",
    YEAR: "yearly ",
}  # fmt: skip
_VIEW_PHRASES = {
    "trajectory": "their estimated trajectories",
    "course": "how their estimated trajectories rise and fall",
    "course_shape": "the shapes of their estimated trajectories",
    "spread": "how widely their observations vary",
    "increments": "when their increments are high and low",
    "active": "when they are high and low, leaving out the zeros before a start and after an end",
}
# A similarity with a smaller weight is omitted.
MIN_DESCRIBED_WEIGHT = 0.15


def describe_similarity(weights: Mapping[str, float], encoder: Encoder, axis: TimeAxis) -> str:
    """Return the phrase that follows "grouped", such as "by their typical week"."""
    prefixes = (
        prefix for step, prefix in FREQUENCY_PREFIXES.items() if abs(axis.step / step - 1) < 0.1
    )
    frequency = next(prefixes, "") if axis.dates is not None else ""
    period = encoder.folding.description if isinstance(encoder, CycleEncoder) else ""
    phrases = {
        "pattern": "the shapes that they hold",
        "timing": "when they are high and low",
        "movement": f"how their {frequency}changes move together",
        "level": "their level and size",
        "cycle": f"their typical {period}",
    }
    main_encoder = encoder.encoders[0] if isinstance(encoder, BlendEncoder) else encoder
    if isinstance(main_encoder, TrajectoryEncoder):
        return f"by {_VIEW_PHRASES[main_encoder.view]}"
    if isinstance(main_encoder, DerivedEncoder):
        return f"by {_VIEW_PHRASES[main_encoder.derivation]}"
    primary, *others = sorted(weights, key=lambda name: -weights[name])
    secondary_phrases = [phrases[name] for name in others if weights[name] >= MIN_DESCRIBED_WEIGHT]
    if not secondary_phrases:
        return f"by {phrases[primary]}" + ", wherever in time" * (primary == "pattern")
    return f"mostly by {phrases[primary]}, and also by {' and '.join(secondary_phrases)}"
