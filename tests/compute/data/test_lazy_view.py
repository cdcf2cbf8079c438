import pickle

import numpy as np

from napari_woperator.compute.data import LazyView, create_label_mask, take_channels

VALUES = np.arange(60).reshape(3, 4, 5)


def test_view_reads_only_the_indexed_box_and_completes_omitted_axes():
    boxes = []

    def read_box(box):
        boxes.append(box)
        return VALUES[box]

    view = LazyView(VALUES.shape, VALUES.dtype, read_box)
    assert not boxes
    np.testing.assert_array_equal(view[1:2, 0:3], VALUES[1:2, 0:3])
    assert boxes == [np.s_[1:2, 0:3, 0:5]]
    np.testing.assert_array_equal(np.asarray(view), VALUES)


def test_masks_and_channel_selections_can_be_pickled():
    mask, channels = pickle.loads(pickle.dumps([create_label_mask(VALUES, 7), take_channels(VALUES, 1, [3, 0])]))
    np.testing.assert_array_equal(np.asarray(mask), VALUES == 7)
    np.testing.assert_array_equal(np.asarray(channels), VALUES[:, [3, 0]])
