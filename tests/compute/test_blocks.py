"""Validation of the arrays that kernels take."""

import numpy as np
import pytest

from randomnet.compute.blocks import check_kernel_inputs, project_blocks, to_blocks, to_weight_tiles


def test_the_description_is_optional():
    check_kernel_inputs(True)
    with pytest.raises(ValueError, match=r"do not fit the kernel$"):
        check_kernel_inputs(False)


def test_a_projection_of_the_wrong_shape_is_named_in_the_error():
    weight_tiles = to_weight_tiles(np.ones((4, 2)), np.zeros(2))
    with pytest.raises(ValueError, match="projection matrix must have one row for each input"):
        project_blocks(to_blocks(np.ones((3, 5))), weight_tiles)
