"""The mode filters, against direct counting."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view

from napari_woperator.compute.data.boxes import create_box, get_box_shape, get_full_box
from napari_woperator.compute.models.classic.mode_filter import apply_mode_filters


def apply_reference_filters(labels, radii, class_count):
    """Return the filtered labels and the class counts of the last filter, by counting in every box."""
    for radius in radii:
        boxes = sliding_window_view(np.pad(labels, radius[:, None], "symmetric"), 2 * radius + 1)
        counts = np.stack([(boxes == label).sum(axis=(3, 4, 5)) for label in range(class_count)], axis=-1)
        labels = np.where(counts.any(axis=-1), counts.argmax(axis=-1), class_count)
    return labels, counts


@given(
    seed=st.integers(0, 2**32),
    class_count=st.integers(2, 6),
    is_2d=st.booleans(),
    filter_count=st.integers(1, 3),
    undefined_fraction=st.sampled_from([0, 0.3, 0.97]),
)
def test_mode_filters_equal_reference_in_any_region(seed, class_count, is_2d, filter_count, undefined_fraction):
    rng = np.random.default_rng(seed)
    shape = rng.integers(1, [2 if is_2d else 6, 20, 40])
    # Noisy stripes have regions both with and without an absolute majority, which take different code paths.
    stripes = np.arange(shape[-1]) // rng.integers(1, 15) % class_count
    is_noise = rng.random(shape) < rng.random()
    labels = np.where(is_noise, rng.integers(class_count, size=shape), stripes).astype(np.uint8)
    labels[rng.random(shape) < undefined_fraction] = class_count
    radii = rng.integers(0, [1 if is_2d else 3, 5, 5], size=(filter_count, 3))
    expected_labels, expected_counts = apply_reference_filters(labels, radii, class_count)

    start = rng.integers(shape)
    random_box = create_box(start, rng.integers(start, shape) + 1)
    for box in (get_full_box(shape), random_box):
        counts = np.empty((*get_box_shape(box), class_count), np.float32)
        np.testing.assert_array_equal(apply_mode_filters(labels, box, radii, class_count), expected_labels[box])
        np.testing.assert_array_equal(apply_mode_filters(labels, box, radii, class_count, counts), expected_labels[box])
        np.testing.assert_array_equal(counts, expected_counts[box])


def test_counts_do_not_overflow_at_max_radius():
    labels = np.ones((2, 3, 3), np.uint8)
    counts = np.empty((2, 3, 3, 2), np.float32)
    radii = np.array([[31, 31, 31]])
    assert apply_mode_filters(labels, get_full_box(labels.shape), radii, class_count=2, out_counts=counts).all()
    assert (counts == [0, 63**3]).all()
