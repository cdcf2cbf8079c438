"""The cascade of mode filters that follows a single-window operator."""

import numpy as np
from numpy.typing import NDArray

from ...data.boxes import Box, expand_box, get_box_shape, get_full_box, get_relative_box
from ...runtime.jit import jitable, kernel
from .padding import extract_padded_box


def apply_mode_filters(
    labels: NDArray[np.uint8],
    interior: Box,
    radii: NDArray[np.integer],
    class_count: int,
    out_counts: NDArray[np.float32] | None = None,
) -> NDArray[np.uint8]:
    """Apply a sequence of box-shaped mode filters. Ties go to the lowest class index.

    Parameters
    ----------
    labels : ndarray of shape (Z, Y, X)
        Class indices. The value `class_count` means undefined: it is not counted, and remains only where a box
        contains no defined label.
    interior : Box
        The region of `labels` to return.
    radii : ndarray of shape (filter_count, 3)
        The radius of each filter along Z, Y and X, in pixels.
    class_count : int
        The number of classes.
    out_counts : ndarray of shape (*interior_shape, class_count), optional
        Filled with the count of each class in the box of the last filter.

    Returns
    -------
    ndarray
        The filtered labels of `interior`.
    """
    shape = labels.shape
    labels_box = get_full_box(shape)
    for index, radius in enumerate(radii):
        remaining_radii = radii[index + 1 :]
        output_box = expand_box(interior, remaining_radii.sum(axis=0), shape)
        padded = extract_padded_box(labels, get_relative_box(output_box, labels_box), radius)
        labels = np.empty(get_box_shape(output_box), np.uint8)
        labels_box = output_box
        if out_counts is None or len(remaining_radii):
            _apply_mode_filter(padded, class_count, labels, np.empty((0, 0, 0, 0), np.float32))
        else:
            _apply_mode_filter(padded, class_count, labels, out_counts)
    return labels[get_relative_box(interior, labels_box)]


@kernel
def _apply_mode_filter(
    padded: NDArray[np.uint8], class_count: int, out: NDArray[np.uint8], out_counts: NDArray[np.float32]
) -> None:
    """Apply one mode filter, whose box size follows from the shapes of `padded` and `out`. `out_counts` may be empty.

    Running histograms slide along Z, then Y, then X, so that the cost does not depend on the size of the box.
    """
    box_depth = padded.shape[0] - out.shape[0] + 1
    box_height = padded.shape[1] - out.shape[1] + 1
    width = padded.shape[2]
    bin_count = class_count + 1
    # Histograms along Z for each (y, x), along Z and Y for each x, and of the current box.
    depth_histograms = np.zeros((padded.shape[1], width * bin_count if box_depth > 1 else 0), np.uint8)
    column_histograms = np.empty(width * bin_count, np.int32)
    box_histogram = np.empty(bin_count, np.int32)
    for z in range(1 - box_depth, out.shape[0]):
        if box_depth > 1:
            for y in range(len(depth_histograms)):
                _update_histograms(padded[z + box_depth - 1, y], 1, depth_histograms[y])
                if z > 0:
                    _update_histograms(padded[z - 1, y], -1, depth_histograms[y])
        if z < 0:
            continue
        column_histograms.fill(0)
        for y in range(1 - box_height, out.shape[1]):
            for row, sign in ((y + box_height - 1, 1), (y - 1, -1)):
                if row >= 0 and box_depth == 1:
                    _update_histograms(padded[z, row], sign, column_histograms)
                elif row >= 0:
                    for i in range(len(column_histograms)):
                        column_histograms[i] += sign * depth_histograms[row, i]
            if y >= 0:
                _filter_row(column_histograms, box_depth * box_height, box_histogram, out, out_counts, z, y)


@jitable
def _update_histograms(labels: NDArray[np.uint8], sign: int, histograms: NDArray[np.integer]) -> None:
    """Add `sign` to the bin of ``labels[x]`` in histogram ``x`` of the flattened `histograms`."""
    bin_count = len(histograms) // len(labels)
    for x in range(len(labels)):
        histograms[np.uintp(x * bin_count + labels[x])] += sign


@jitable
def _filter_row(
    column_histograms: NDArray[np.int32],
    column_size: int,
    box_histogram: NDArray[np.int32],
    out: NDArray[np.uint8],
    out_counts: NDArray[np.float32],
    z: int,
    y: int,
) -> None:
    """Fill row ``(z, y)`` of `out` and `out_counts`, from the histograms of columns of `column_size` pixels.

    While the mode has an absolute majority, only its count is updated, and `box_histogram` is updated afterwards.
    """
    bin_count = len(box_histogram)
    box_width = len(column_histograms) // bin_count - out.shape[2] + 1
    histogram_x = -box_width  # the first column of the box that `box_histogram` describes
    mode = 0
    mode_count = 0
    for x in range(out.shape[2]):
        if x > 0:
            entering = np.uintp((x + box_width - 1) * bin_count + mode)
            leaving = np.uintp((x - 1) * bin_count + mode)
            mode_count += column_histograms[entering] - column_histograms[leaving]
        if 2 * mode_count <= column_size * box_width or len(out_counts):
            if x - histogram_x >= box_width:
                box_histogram.fill(0)
                for column in range(x, x + box_width):
                    for label in range(bin_count):
                        box_histogram[label] += column_histograms[np.uintp(column * bin_count + label)]
            else:
                for column in range(histogram_x, x):
                    for label in range(bin_count):
                        entering = np.uintp((column + box_width) * bin_count + label)
                        leaving = np.uintp(column * bin_count + label)
                        box_histogram[label] += column_histograms[entering] - column_histograms[leaving]
            histogram_x = x
            mode = bin_count - 1  # undefined
            mode_count = 0
            for label in range(bin_count - 1):
                if box_histogram[label] > mode_count:
                    mode = label
                    mode_count = box_histogram[label]
            for label in range(out_counts.shape[3]):
                out_counts[z, y, x, label] = box_histogram[label]
        out[z, y, x] = mode
