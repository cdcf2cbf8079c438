"""Regenerate docs/images from a real viewer and the bundled samples.

xvfb-run -a -s "-screen 0 1600x1000x24" python -m docs.make_images
"""

import os
import tempfile
from pathlib import Path

import napari
import numpy as np
from napari.settings import get_settings
from PIL import Image
from qtpy.QtCore import Qt
from scipy import ndimage

from napari_woperator import samples
from napari_woperator.widgets.demo import open_demo
from tests.widgets.driver import CONTROL, ViewerDriver

OUTPUT_DIRECTORY = Path(__file__).parent / "images"
WINDOW_SIZE = 1320, 760
STROKE_LENGTH = 70
"""The length of a painted stroke, in pixels."""


def create_driver(theme):
    viewer = napari.Viewer(show_welcome_screen=False)
    viewer.theme = theme
    viewer.window.resize(*WINDOW_SIZE)
    return ViewerDriver(viewer)


def capture_screenshot(driver, width, include_layer_list=False):
    """Return a screenshot scaled to `width`. Unless `include_layer_list`, it starts at the canvas."""
    screenshot = Image.fromarray(driver.viewer.screenshot(canvas_only=False, flash=False)).convert("RGB")
    if not include_layer_list:
        corner = driver.canvas.mapTo(driver.window, driver.canvas.rect().topLeft())
        screenshot = screenshot.crop((corner.x(), corner.y(), screenshot.width, corner.y() + driver.canvas.height()))
    return screenshot.resize((width, round(screenshot.height * width / screenshot.width)), Image.Resampling.LANCZOS)


def quantise_colours(screenshot, colour_count):
    return screenshot.quantize(colour_count, Image.Quantize.FASTOCTREE, dither=Image.Dither.NONE)


def save_screenshot(driver, name, width=820, include_layer_list=False):
    driver.process_events(400)
    driver.wait_until_idle()
    quantise_colours(capture_screenshot(driver, width, include_layer_list), 256).save(
        OUTPUT_DIRECTORY / name, optimize=True
    )


def plan_stroke(truth, predicted, label):
    """Return the highest local error rate of class `label` in `predicted`, and a curved path at that position."""
    interior_mask = ndimage.distance_transform_edt(np.pad(truth == label, 1))[1:-1, 1:-1] > 0.55 * STROKE_LENGTH
    error_rate = (
        ndimage.uniform_filter(((truth == label) & (predicted != label)).astype(float), STROKE_LENGTH) * interior_mask
    )
    centre = np.unravel_index(error_rate.argmax(), error_rate.shape)
    offsets = np.linspace(-0.5, 0.5, 7)
    return error_rate.max(), centre + STROKE_LENGTH * np.c_[0.15 * np.sin(5 * offsets) + 0.3 * offsets, offsets]


def capture_live_painting():
    sample = samples.textures()
    driver = create_driver("dark")
    frames = []
    viewer = driver.viewer
    viewer.add_image(sample.image, name=sample.name)
    train_widget = driver.open_widget("Train")
    driver.click_control(train_widget.class_list.add_button)
    for label, name in sample.names.items():
        driver.type_text(train_widget.class_list.rows[label].name_field, name)
    viewer.layers.selection.active.brush_size = 7

    def record_frame(milliseconds):
        frames.append((capture_screenshot(driver, 760), milliseconds))

    record_frame(700)
    predicted = np.zeros_like(sample.truth)
    for stroke_index in range(5):
        strokes = {label: plan_stroke(sample.truth, predicted, label) for label in sample.names}
        label = stroke_index + 1 if stroke_index < 3 else max(strokes, key=lambda label: strokes[label][0])
        path = strokes[label][1]
        driver.press_key(Qt.Key(ord(str(label))), CONTROL)
        driver.start_drag(path[0])
        for point in path[1:]:
            driver.move_mouse(point)
            driver.process_events(30)
            record_frame(60)
        driver.release_mouse(path[-1])
        driver.wait_until_idle()
        if stroke_index:
            predicted = viewer.layers["textures segmentation"].data
        record_frame(800)
        if stroke_index == 2:
            save_screenshot(driver, "first-strokes.png")
    record_frame(1500)
    save_animation(frames)

    driver.click_control(train_widget.map_checkboxes["uncertainty"])
    driver.click_control(train_widget.estimate_button)
    save_screenshot(driver, "uncertainty.png")
    viewer.close()


def save_animation(frames):
    """Write `frames` as a GIF. With one palette and no dithering, each frame stores only its changed pixels."""
    screenshots, durations = zip(*frames, strict=True)
    palette = quantise_colours(Image.fromarray(np.vstack([screenshots[0], screenshots[-1]])), 96)
    first, *others = (screenshot.quantize(palette=palette, dither=Image.Dither.NONE) for screenshot in screenshots)
    first.save(
        OUTPUT_DIRECTORY / "live.gif", save_all=True, append_images=others, duration=durations, loop=0, optimize=True
    )


def capture_inspector():
    driver = create_driver("dark")
    open_demo(driver.viewer, "textures")
    driver.open_widget("Train")
    save_screenshot(driver, "screenshot.png", WINDOW_SIZE[0], include_layer_list=True)
    driver.viewer.close()

    driver = create_driver("light")
    open_demo(driver.viewer, "tissue")
    inspector = driver.open_widget("Inspect")
    driver.click_control(inspector.pick_button)
    driver.drag_mouse((280, 233))
    driver.click_control(inspector.zoom_button)
    save_screenshot(driver, "inspect.png")
    driver.viewer.close()


def capture_measurements():
    driver = create_driver("dark")
    driver.viewer.window.resize(WINDOW_SIZE[0], 880)
    open_demo(driver.viewer, "colony")
    driver.open_widget("Train")
    object_form = driver.open_widget("Objects").object_form
    driver.click_control(object_form.measure_button)
    for name in ("colony window", "colony strokes"):
        driver.viewer.layers[name].visible = False
    driver.viewer.dims.set_point(0, 22)
    driver.viewer.fit_to_view(layers=[driver.viewer.layers["colony"]])
    save_screenshot(driver, "objects.png", 1100, include_layer_list=True)
    driver.viewer.close()


if __name__ == "__main__":
    get_settings(None)  # neither use nor change the user's own settings
    OUTPUT_DIRECTORY.mkdir(exist_ok=True)
    for capture_images in (capture_live_painting, capture_inspector, capture_measurements):
        with tempfile.TemporaryDirectory() as directory:
            os.environ["WOPERATOR_RECOVERY"] = directory
            capture_images()
