"""The interface that all similarities share: an encoder from raw series to features."""

from typing import Any, NamedTuple, Protocol

from numpy.typing import NDArray

from randomnet._typing import BoolArray, Float32Array, Int64Array
from randomnet.preprocessing.preprocessor import Matching
from randomnet.series.time_axis import TimeAxis

# z-normalised values and changes are clipped to this magnitude.
MAX_Z_SCORE = 3.0


class EncodedSeries(NamedTuple):
    features: Float32Array  # (n_series, n_features), finite, to be compared by Euclidean distance.
    usable: BoolArray  # (n_series,). False for a series with too few values.


class Encoder(Protocol):
    """Preprocesses series and extracts features. To be saved, list it in persistence/parts.py."""

    @property
    def by_shape(self) -> BoolArray:
        """For each channel, whether the features are invariant to offset and amplitude."""

    @property
    def matching(self) -> Matching: ...

    def transform(self, values: NDArray[Any], axis: TimeAxis) -> EncodedSeries:
        """Encode raw values of shape (n_series, n_channels, n_steps), with NaN in gaps.

        ``values`` may have any numeric type and must not be modified. A series' features must not
        depend on its batch.
        """


class FittedEncoder(NamedTuple):
    """The result of fitting on landmarks in random order, all of which the encoder finds usable."""

    encoder: Encoder
    features: Float32Array  # The landmarks' features, exactly as ``encoder.transform`` gives them.
    curves: Float32Array  # (n_landmarks, n_channels, n_steps): the landmarks as they were compared.
    view_widths: tuple[int, ...] = ()  # The number of feature columns of each view, in order.

    def restore_duplicates(
        self, values: NDArray[Any], axis: TimeAxis, inverse: Int64Array
    ) -> FittedEncoder:
        """Encode all ``values``, if this was fitted on fewer. ``inverse`` has each one's row."""
        if len(inverse) == len(self.features):
            return self
        features = self.encoder.transform(values, axis).features
        return FittedEncoder(self.encoder, features, self.curves[inverse])
