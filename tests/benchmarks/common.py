"""Shared by the benchmarks: task loading, the random forest baseline, timing and Markdown output."""

import math
import sys
import time

import numpy as np
import tifffile
from skimage.feature import multiscale_basic_features
from sklearn.ensemble import RandomForestClassifier

from napari_woperator.compute import evaluate

MAX_RUN_COUNT = 5


def read_task(directory, patterns=("train/*-image", "train/*-labels", "test/*-image", "test/*-truth")):
    """Return one list of arrays for each of `patterns`, which are glob patterns without the suffix `.tif`."""
    return [[tifffile.imread(path) for path in sorted(directory.glob(f"{pattern}.tif"))] for pattern in patterns]


def list_tasks(tasks_directory, kind="scribbles"):
    return sorted((tasks_directory / kind).iterdir())


def tile_image(image, height, width):
    """Repeat `image` along its first two axes, and crop it to `height` and `width`."""
    repeats = (math.ceil(height / image.shape[0]), math.ceil(width / image.shape[1]), 1)
    return np.tile(image, repeats[: image.ndim])[:height, :width]


class Forest:
    """The pixel classifier of scikit-image's trainable segmentation example, for 2D images with channels last."""

    def __init__(self, images, labels):
        features = []
        class_ids = []
        for image, strokes in zip(images, labels, strict=True):
            if strokes.any():
                features.append(self.compute_features(image)[strokes > 0])
                class_ids.append(strokes[strokes > 0])
        self.model = RandomForestClassifier(50, max_depth=10, max_samples=0.05, n_jobs=-1, random_state=0)
        self.model.fit(np.concatenate(features), np.concatenate(class_ids))

    @staticmethod
    def compute_features(image):
        return multiscale_basic_features(image, sigma_min=1, sigma_max=16, channel_axis=-1 if image.ndim == 3 else None)

    def predict(self, image):
        features = self.compute_features(image)
        return self.model.predict(features.reshape(-1, features.shape[-1])).reshape(image.shape[:2])


def compute_mean_iou(model, images, truths):
    """Return the mean IoU over classes of the predictions of `model`, pooled over `images`."""
    return evaluate([model.predict(image) for image in images], truths).mean_iou


def discard_warning(message):
    """A `report` callback for images that differ from the training images on purpose."""


def measure_seconds(function, *arguments, budget_seconds=1.5):
    """Return the median duration of up to `MAX_RUN_COUNT` calls. No call starts after `budget_seconds`."""
    durations = []
    while len(durations) < MAX_RUN_COUNT and sum(durations) < budget_seconds:
        start = time.perf_counter()
        function(*arguments)
        durations.append(time.perf_counter() - start)
    return float(np.median(durations))


def convert_rss_to_megabytes(max_rss):
    """Convert `ru_maxrss`, which is in bytes on macOS and in KiB elsewhere."""
    byte_count = max_rss if sys.platform == "darwin" else 1024 * max_rss
    return byte_count / 1e6


def print_row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_head(*titles):
    """Start a Markdown table whose columns, except the first, are right-aligned."""
    print()
    print_row(*titles)
    print("|---|" + "--:|" * (len(titles) - 1))
