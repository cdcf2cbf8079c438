"""Mean IoU lost to other imaging conditions: `python -m tests.benchmarks.drift TASKS_DIR` prints a Markdown table.

Each directory in TASKS_DIR/scribbles holds train/NN-{image,labels}.tif and test/NN-{image,truth}.tif.
"""

import argparse
from pathlib import Path

import numpy as np
from scipy import ndimage
from skimage.transform import resize

from napari_woperator.compute import evaluate, train

from .common import discard_warning, list_tasks, print_head, print_row, read_task

BORDER_WIDTH = 60


def apply_shading(image, compute_gain):
    """Multiply `image` by `compute_gain(y, x)`, where both coordinates run from -1 to 1."""
    y, x = np.meshgrid(*(np.linspace(-1, 1, length) for length in image.shape[:2]), indexing="ij")
    return (image.T * compute_gain(y, x).T).T


def add_noise(image, relative_sigma):
    """Add Gaussian noise. `relative_sigma` is a fraction of the range between the percentiles 1 and 99."""
    low, high = np.percentile(image, [1, 99])
    return np.random.default_rng(0).normal(image, relative_sigma * (high - low))


def rescale_image(image, factor, order=1):
    shape = np.round(np.multiply(image.shape[:2], factor))
    return resize(image, shape, order, preserve_range=True, anti_aliasing=factor < 1)


def add_border(image):
    """Pad `image` with `BORDER_WIDTH` black pixels, with a linear ramp over 3 pixels."""
    pad_width = [(BORDER_WIDTH, BORDER_WIDTH)] * 2 + [(0, 0)] * (image.ndim - 2)
    weights = ndimage.uniform_filter(np.pad(np.ones(image.shape), pad_width), 3, axes=(0, 1))
    return np.pad(image, pad_width, "edge") * weights.round(6)


CONDITIONS = {
    "Half the exposure": lambda image: (image / 2, 1),
    "Vignette, 44% in the corners": lambda image: (apply_shading(image, lambda y, x: 1 - 0.22 * (y * y + x * x)), 1),
    "Slope of 35%": lambda image: (apply_shading(image, lambda _, x: 0.825 + 0.175 * x), 1),
    "Noise, 5% of the range": lambda image: (add_noise(image, 0.05), 1),
    "Blur, sigma 0.7": lambda image: (ndimage.gaussian_filter(image.astype(float), 0.7, axes=(0, 1)), 1),
    "Pixels 1.25 times as large": lambda image: (rescale_image(image, 0.8), 1.25),
    "Pixels half as large": lambda image: (rescale_image(image, 2), 0.5),
}
"""Each function returns the changed image and its relative pixel size."""


def compute_losses(images, labels, test_images, truths):
    """Return the decrease in mean IoU by the title of each condition."""
    operator = train(images, labels, spacing=(1, 1))

    def predict(image, pixel_size=1):
        return operator.predict(image, spacing=(pixel_size, pixel_size), report=discard_warning)

    def score_predictions(predictions):
        resized = [
            resize(predicted, truth.shape, 0, anti_aliasing=False)
            for predicted, truth in zip(predictions, truths, strict=True)
        ]
        return evaluate(resized, truths).mean_iou

    def upsample_image(image):
        return add_noise(rescale_image(image, 3), 0.02)

    scores = {}
    for title, change_image in CONDITIONS.items():
        scores[title] = score_predictions([predict(*change_image(image)) for image in test_images])
    interior = np.s_[BORDER_WIDTH:-BORDER_WIDTH, BORDER_WIDTH:-BORDER_WIDTH]
    scores["A black border with a soft edge"] = score_predictions(
        [predict(add_border(image))[interior] for image in test_images]
    )
    oversampled_operator = train(
        [upsample_image(image) for image in images], [rescale_image(strokes, 3, order=0) for strokes in labels]
    )
    scores["Three times the pixels a side, in training too"] = score_predictions(
        [oversampled_operator.predict(upsample_image(image), report=discard_warning) for image in test_images]
    )
    baseline = score_predictions([predict(image) for image in test_images])
    return {title: baseline - score for title, score in scores.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", type=Path)
    directories = list_tasks(parser.parse_args().tasks)
    losses_by_task = [compute_losses(*read_task(directory)) for directory in directories]
    print_head("Mean IoU lost to", "Mean", "Worst task")
    for title in losses_by_task[0]:
        losses = np.array([task_losses[title] for task_losses in losses_by_task])
        print_row(title, f"{losses.mean():.3f}", f"{losses.max():.3f} ({directories[losses.argmax()].name})")


if __name__ == "__main__":
    main()
