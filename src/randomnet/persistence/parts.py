"""Model format 3, written out: each part's tag, and the fields that are stored under it.

Released tags and field names change only with a migration. A field that is added later needs a
default in its class, which older files then get. A field holds a number, a text, an array, another
part, or a tuple or dict of those.
"""

from typing import NamedTuple

from randomnet.features.components import Components, StepComponents
from randomnet.features.deep import Branches
from randomnet.features.dilated import DilatedFilters
from randomnet.features.mixed_model import MixedModel
from randomnet.neighbours.classifier import Calibration, NeighbourClassifier
from randomnet.neighbours.edited_classifier import EditedClassifier
from randomnet.neighbours.search import NeighbourIndex
from randomnet.outliers.calibration import TailRule
from randomnet.outliers.references import ProfileGroups, ReferenceSummaries
from randomnet.outliers.scoring import OutlierScorer
from randomnet.outliers.summaries import Summariser
from randomnet.papers.lstm import LSTMEncoder, PooledLSTM
from randomnet.papers.lstm_patches import PatchExtractor
from randomnet.persistence.format_2 import WeightedRule
from randomnet.preprocessing.preprocessor import ArtefactFilter, Preprocessor, Scaling
from randomnet.regimes.discriminant import Discriminant
from randomnet.regimes.encoding import WindowEncoder
from randomnet.regimes.model import Segmenter, WindowClassifier
from randomnet.regimes.novelty import FeatureRanges
from randomnet.series.collection import Axes
from randomnet.series.cycles import Folding
from randomnet.series.time_axis import TimeAxis
from randomnet.similarity.blend import BlendEncoder
from randomnet.similarity.cycle import CycleEncoder
from randomnet.similarity.derived import DerivedEncoder
from randomnet.similarity.level import LevelEncoder
from randomnet.similarity.movement import ChangeExtractor, MovementEncoder
from randomnet.similarity.pattern import (
    PatternEncoder,
    PiecewiseAggregate,
    Quantiles,
    Spectrum,
    View,
)
from randomnet.similarity.timing import TimingEncoder
from randomnet.similarity.trajectory import TrajectoryEncoder


class Part(NamedTuple):
    part_type: type
    fields: str  # Space-separated: "key", or "key=attribute" where the two differ.

    @property
    def attributes(self) -> dict[str, str]:
        """The class's attribute for each key in the file."""
        return {field.split("=")[0]: field.split("=")[-1] for field in self.fields.split()}


PARTS = {
    "axes": Part(Axes, "channels n_channels axis binning repeats"),
    "time axis": Part(TimeAxis, "n_steps times offsets zone unit period step_names"),
    "scaling": Part(Scaling, "by_series low high centre unit=scale"),
    "preparation": Part(
        Preprocessor,
        "scaling min_values ragged=is_ragged stretches=is_stretched templates "
        "reach=max_distance_ratio screening=artefact_filter",
    ),
    "screening": Part(ArtefactFilter, "steps idle=idle_thresholds"),
    "components": Part(Components, "matrix offsets"),
    "pattern": Part(PatternEncoder, "preparation=preprocessor views margin change_scale"),
    "view": Part(View, "reader=extractor on_changes components weight"),
    "dilated filters": Part(DilatedFilters, "lags channels thresholds n_windows"),
    "branches": Part(Branches, "weights n_channels depth"),
    "spectrum": Part(Spectrum, "n_bands padded"),
    "outline": Part(PiecewiseAggregate, "n_windows"),
    "step components": Part(StepComponents, "components floor weight"),
    "timing": Part(
        TimingEncoder, "preparation=preprocessor n_steps limit=max_z_score components channels"
    ),
    "movement": Part(
        MovementEncoder,
        "changes=change_extractor common=common_factor components min_values ragged=is_ragged "
        "same_dates=requires_same_dates",
    ),
    "changes": Part(
        ChangeExtractor,
        "screening=artefact_filter n_steps relative=is_logarithmic lift=log_offset units=scales "
        "memory=decay bridge=max_gap limit=max_z_score",
    ),
    "level": Part(
        LevelEncoder,
        "screening=artefact_filter statistic units centres gains components min_values "
        "ragged=is_ragged stretches=is_stretched",
    ),
    "cycle": Part(
        CycleEncoder, "folding slots=phase_bins inner=inner_encoder relative=is_relative"
    ),
    "derived": Part(DerivedEncoder, "derivation inner_encoder"),
    "trajectory": Part(
        TrajectoryEncoder, "model axis view amplitudes components min_values are_visits"
    ),
    "mixed model": Part(
        MixedModel, "knots log_units centres scales means covariances noise_variances"
    ),
    "quantiles": Part(Quantiles, "n_quantiles"),
    "folding": Part(Folding, "name length width"),
    "blend": Part(BlendEncoder, "encoders gains"),
    "lstm": Part(LSTMEncoder, "preparation=preprocessor network"),
    "pooled lstm": Part(
        PooledLSTM,
        "patching=patch_extractor inputs=input_weights hidden=hidden_weights biases pooling",
    ),
    "patching": Part(
        PatchExtractor,
        "shrink=downsample_factor stride slope_gains length=patch_length steepest=max_slope",
    ),
    "index": Part(NeighbourIndex, "points=coordinates rows hubness projection"),
    "classifier": Part(NeighbourClassifier, "memberships n_neighbours power"),
    "edited classifier": Part(
        EditedClassifier, "memberships n_neighbours power fitted_memberships"
    ),
    "calibration": Part(
        Calibration,
        "intercepts slope lone=concentration_slope usual_windows=median_window_count "
        "coverage_power few_windows=window_count_scale",
    ),
    "summariser": Part(
        Summariser,
        "units n_windows over_span=has_span_profile stretches=is_stretched cycles step "
        "steepest=difference_limit quietest=roughness_floor",
    ),
    "references": Part(
        ReferenceSummaries,
        "figures=statistics profiles unseen=residual_variances off_centre=median_offsets "
        "central=median_weight close=log_floor alike=shape_floor swings=amplitude_factors "
        "groups median_window_count near_count",
    ),
    "profile groups": Part(ProfileGroups, "rows is_member counts"),
    "tail rule": Part(TailRule, "scales mean_weights max_weight"),
    "weighted rule": Part(
        WeightedRule, "spreads shares=mean_weights extreme_shares=max_weights convexity offset"
    ),
    "outlier scorer": Part(
        OutlierScorer,
        "summariser references counts=neighbour_counts floors local=local_baselines centres "
        "rule threshold levels=cluster_levels index",
    ),
    "segmenter": Part(
        Segmenter,
        "scaling coarse hop switch_cost fine ranges odd_switch_cost max_cost trends "
        "bridges_random_gaps",
    ),
    "window classifier": Part(WindowClassifier, "encoder discriminant"),
    "window encoder": Part(WindowEncoder, "window margin filters components has_slopes"),
    "discriminant": Part(Discriminant, "matrix offsets"),
    "ranges": Part(FeatureRanges, "columns means reaches=radii"),
}
