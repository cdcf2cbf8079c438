"""The layers of the samples in `cell_samples`, for `napari.yaml`."""

from __future__ import annotations

from napari_woperator.cell_samples import (
    CellSample,
    create_foci_sample,
    create_marker_sample,
    create_translocation_sample,
)

from .factory import LayerData, create_image_layers, create_sample_strokes


def load_translocation_sample() -> list[LayerData]:
    """Return the channels and the strokes of the translocation sample."""
    return _create_layer_data(create_translocation_sample())


def load_foci_sample() -> list[LayerData]:
    """Return the channels and the strokes of the foci sample."""
    return _create_layer_data(create_foci_sample())


def load_marker_sample() -> list[LayerData]:
    """Return the channels and the strokes of the marker sample."""
    return _create_layer_data(create_marker_sample())


def _create_layer_data(sample: CellSample) -> list[LayerData]:
    channel_layers = create_image_layers(sample.image, sample.name, None)
    first_layer = channel_layers[0]
    strokes = create_sample_strokes(
        sample.name, sample.strokes, sample.names, scale=first_layer.scale, units=first_layer.units
    )
    return [*(layer.as_layer_data_tuple() for layer in channel_layers), strokes]
