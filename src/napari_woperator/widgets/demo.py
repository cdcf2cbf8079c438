"""The viewer that `woperator demo` opens."""

import napari

from .common.qt_bridge import PLUGIN_NAME, open_dock_widget


def open_demo(viewer: napari.Viewer, sample: str) -> None:
    """Add the sample with the key `sample` to `viewer`, and open the Train widget, which trains on its strokes."""
    viewer.open_sample(PLUGIN_NAME, sample)
    open_dock_widget(viewer, "Train")


def run_demo(sample: str) -> None:
    """Open `sample` in a new viewer, and run the event loop until the viewer is closed."""
    open_demo(napari.Viewer(), sample)
    napari.run()
