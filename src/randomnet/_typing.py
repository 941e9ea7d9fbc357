"""Array types that the whole package shares."""

import numpy as np
from numpy.typing import NDArray

type Float32Array = NDArray[np.float32]
type Float64Array = NDArray[np.float64]
type Int32Array = NDArray[np.int32]
type Int64Array = NDArray[np.int64]
type BoolArray = NDArray[np.bool_]
