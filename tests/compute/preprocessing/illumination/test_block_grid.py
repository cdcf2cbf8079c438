import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from napari_woperator.compute.preprocessing.illumination.block_grid import (
    find_block_indices,
    find_overlapping_blocks,
    get_block_slice,
)


@given(st.integers(1, 10**5), st.data())
def test_blocks_partition_an_axis(axis_length, data):
    block_indices = find_overlapping_blocks(axis_length, slice(0, axis_length))
    blocks = [get_block_slice(axis_length, index) for index in block_indices]
    assert [block.start for block in blocks] + [axis_length] == [0] + [block.stop for block in blocks]

    pixel = data.draw(st.integers(0, axis_length - 1))
    (block_index,) = find_block_indices(axis_length, np.array([pixel]))
    assert blocks[block_index].start <= pixel < blocks[block_index].stop

    expected = [index for index, block in enumerate(blocks) if block.start - 64 <= pixel < block.stop + 64]
    assert find_overlapping_blocks(axis_length, slice(pixel, pixel + 1), margin=64) == expected
