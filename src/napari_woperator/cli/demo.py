"""The `woperator demo` command."""

import os
import sys
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from ..compute import InputError
from .console import print_diagnostic, show_progress

SAMPLE_NAMES = ("textures", "tissue", "noisy-pair", "colony", "lineage", "translocation", "foci", "marker")
"""The keys of the samples. Importing them from the modules that create the samples would slow down `--help`."""
_DEFAULT_FIGURE_PATH = Path("woperator-demo.png")
_HAS_NATIVE_DISPLAY = sys.platform in ("darwin", "win32")
_QT_BINDINGS = ("PyQt6", "PySide6", "PyQt5")


def show_demo(
    sample: Annotated[str, Argument(help=f"One of {', '.join(SAMPLE_NAMES)}.")] = "textures",
    figure_path: Annotated[
        Path | None, Option("--picture", metavar="FILE", help="Save a figure of the result instead of opening napari.")
    ] = None,
) -> None:
    """Open napari with a sample image, its strokes and a first segmentation."""
    if sample not in SAMPLE_NAMES:
        raise InputError(f"The sample must be one of {', '.join(SAMPLE_NAMES)}; got {sample!r}.")
    if figure_path:
        _save_demo_figure(sample, figure_path)
        return
    gui_error = _check_gui_support()
    if gui_error:
        print_diagnostic(f"{gui_error}, so napari cannot open. Saving a figure of the result instead.")
        _save_demo_figure(sample, _DEFAULT_FIGURE_PATH)
        return

    from ..widgets.demo import run_demo

    run_demo(sample)


def _check_gui_support() -> str | None:
    """Return the reason why napari cannot start, if any. Without a display, Qt would abort the process."""
    if not (_HAS_NATIVE_DISPLAY or os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")):
        return "There is no display"
    if not any(find_spec(binding) for binding in _QT_BINDINGS):
        return "Qt is not installed (pip install 'napari[pyqt6]')"
    return None


def _save_demo_figure(sample_name: str, path: Path) -> None:
    """Train on the sample's strokes, and save a figure of its segmentation to `path`."""
    from ..cell_samples import CELL_SAMPLES
    from ..compute import evaluate, train
    from ..samples import SAMPLES
    from ..visualisation.figures import create_overlay_figure, save_figure

    sample = SAMPLES[sample_name]() if sample_name in SAMPLES else CELL_SAMPLES[sample_name]().to_rgb_sample()
    with show_progress("Training") as progress:
        operator = train(sample.image, sample.strokes, axes=sample.axes, progress=progress)
    labels = operator.predict(sample.image)
    title = f"{sample.name}: {', '.join(sample.names.values())}"
    if sample.truth is not None:
        title += f" (mean IoU {evaluate(labels, sample.truth).mean_iou:.2f})"
    frame = -1 if "T" in sample.axes else slice(None)  # the strokes of a movie are on its last frame
    overlays = {"Strokes": sample.strokes[frame], "Segmentation": labels[frame]}
    save_figure(create_overlay_figure(title, sample.image[frame], overlays, operator.class_table.colours), path)
    print(f"Wrote {path}. {title}")
