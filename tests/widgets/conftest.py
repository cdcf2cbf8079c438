import gc
from functools import cache

import napari
import pytest
from napari.settings import NapariSettings
from qtpy.QtWidgets import QFileDialog

from napari_woperator import compute
from tests.library_caches import cache_callback_signatures, cache_glyph_rendering
from tests.viewer.scenes import make_halves
from tests.widgets.driver import ViewerDriver

warm_up_kernels_once = cache(compute.warm_up_kernels)


@pytest.fixture(autouse=True, scope="module")
def _freeze_existing_objects():
    """napari runs a full garbage collection whenever a layer is removed. Spare it the objects of imported modules."""
    gc.freeze()
    yield
    gc.collect()  # frees the module's viewers, without scanning the frozen objects
    gc.unfreeze()


@pytest.fixture(autouse=True, scope="module")
def _cache_library_functions():
    with pytest.MonkeyPatch.context() as patch:
        cache_callback_signatures(patch)
        cache_glyph_rendering(patch)
        yield


@pytest.fixture
def viewer(qtbot, monkeypatch):
    """A viewer with a window and temporary settings. napari's fixture would reset the developer's real settings."""
    settings = NapariSettings(config_path=None)
    settings.application.first_time = settings.application.save_window_geometry = False  # so `show` does not resize
    monkeypatch.setattr("napari.settings._SETTINGS", settings)
    monkeypatch.setattr(compute, "warm_up_kernels", warm_up_kernels_once)  # each call trains an operator
    viewer = napari.Viewer(show=False, show_welcome_screen=False)
    viewer.window.resize(1100, 880)
    viewer.show()
    yield viewer
    if napari.current_viewer() is viewer:
        viewer.layers.selection.clear()  # otherwise napari activates each remaining layer as it removes them
        viewer.close()


@pytest.fixture
def driver(viewer):
    """A `ViewerDriver` for `viewer`. Remaining tasks are cancelled at teardown."""
    driver = ViewerDriver(viewer)
    yield driver
    driver.session.cancel()
    if driver.window:
        driver.wait_until_idle()
    else:  # without a widget, results are not delivered through the event loop
        driver.session.wait()


@pytest.fixture
def train_widget(viewer, driver):
    """The Train widget after one stroke of each of two classes on an image named "cells"."""
    viewer.add_image(make_halves(), name="cells", contrast_limits=(0, 255))
    widget = driver.open_widget("Train")
    viewer.reset_view()
    driver.drag_mouse((15, 24), (80, 24))
    driver.click_control(widget.class_list.rows[2].paint_button)
    driver.drag_mouse((15, 72), (80, 72))
    return widget


@pytest.fixture
def set_dialog_path(monkeypatch):
    """A function that makes all subsequent file dialogs return `path` without being shown."""

    def patch_dialogs(path):
        def accept_dialog(dialog):
            dialog.selectFile(str(path))
            return 1

        monkeypatch.setattr(QFileDialog, "exec", accept_dialog)
        monkeypatch.setattr(QFileDialog, "getOpenFileName", lambda *_: (str(path), ""))
        monkeypatch.setattr(QFileDialog, "getOpenFileNames", lambda *_: ([str(path)], ""))

    return patch_dialogs
