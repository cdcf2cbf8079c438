"""File metadata that a napari layer has no attribute for: scene, channels, frame times and stage position."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path

from napari.layers import Image

from napari_woperator.compute import InputError
from napari_woperator.compute.data import AxisCalibration, Calibration, ChannelSelection, clean_channel_names
from napari_woperator.io import ImageSource
from napari_woperator.io.formats.raw_image import DisplayConversion
from napari_woperator.io.formats.registry import TIFF, find_format, open_scenes
from napari_woperator.io.source import StackedAxis

PROVENANCE_KEY = "woperator source"
"""Key of the `Provenance` in `layer.metadata`. It is set if this plugin opened the layer or edited its metadata."""


@dataclass(frozen=True)
class Provenance:
    """The origin and file metadata of an image layer.

    Attributes
    ----------
    source : ImageSource or None
        How to read the layer's pixels from files.
    channel_names : tuple of str or None
        One name for each channel of the layer.
    channel_selection : ChannelSelection or None
        Which of the file's channels the layer contains.
    calibration : Calibration
        The file's calibration of each axis.
    axes : str
        The file's axes. Only set for layers from napari's built-in reader, which discards them.
    display : DisplayConversion or None
        The file's pixel conversion, such as a palette. Only set for the built-in reader, which does not apply it.
    time_step : float or None
        The frame interval that the user entered, in seconds. It overrides the file's times and the layer's scale.
    """

    source: ImageSource | None = None
    channel_names: tuple[str, ...] | None = None
    channel_selection: ChannelSelection | None = None
    calibration: Calibration = field(default_factory=dict)
    axes: str = ""
    display: DisplayConversion | None = None
    time_step: float | None = None


def get_provenance(layer: Image) -> Provenance:
    """Return the provenance stored in `layer.metadata`, or else read it from the layer's file, if it has one."""
    if PROVENANCE_KEY in layer.metadata:
        return layer.metadata[PROVENANCE_KEY]
    if not layer.source.path:
        return Provenance()
    return _read_provenance(Path(layer.source.path), tuple(layer.data.shape), layer.unique_id)


def merge_provenances(provenances: Sequence[Provenance]) -> Provenance:
    """Combine the `provenances` of an image's channel layers.

    The result has a `source` only if all channels come from one source, or each is a separate, complete file.
    """
    first = provenances[0]
    layer_count = len(provenances)
    if layer_count == 1:
        return first
    names = [name for provenance in provenances for name in provenance.channel_names or ()]
    merged = Provenance(
        channel_names=clean_channel_names(names, layer_count), calibration=first.calibration, time_step=first.time_step
    )
    sources = [provenance.source for provenance in provenances if provenance.source]
    if len(sources) < layer_count:
        return merged
    if len({replace(source, channels=None) for source in sources}) == 1:
        channels = tuple(channel for source in sources for channel in source.channels or ())
        return replace(
            merged,
            source=replace(sources[0], channels=channels or None),
            channel_selection=_merge_channel_selections([provenance.channel_selection for provenance in provenances]),
        )
    if any(source.channels or source.stacked for source in sources):
        return merged
    channel_axis = StackedAxis("C", tuple(map(str, range(layer_count))))
    return replace(merged, source=ImageSource(tuple(source.path for source in sources), stacked=(channel_axis,)))


def store_channel_names(layers: Sequence[Image], names: Sequence[str]) -> None:
    """Store one of `names` in each layer, or all of them in a single layer.

    If `names` is empty, the names are removed, and an operator matches the channels by index.
    """
    for index, layer in enumerate(layers):
        layer_names = tuple(names if len(layers) == 1 else names[index : index + 1])
        layer.metadata[PROVENANCE_KEY] = replace(get_provenance(layer), channel_names=layer_names or None)


def store_time_step(layers: Sequence[Image], time_step: float | None) -> None:
    """Override the frame interval of `layers` with `time_step` seconds. None restores the times in their file."""
    for layer in layers:
        provenance = get_provenance(layer)
        calibration = dict(provenance.calibration)
        if time_step is None:
            # The calibration of a reopened project may itself be an override.
            calibration["T"] = _read_time_calibration(provenance.source)
        layer.metadata[PROVENANCE_KEY] = replace(provenance, calibration=calibration, time_step=time_step)


def _merge_channel_selections(selections: Sequence[ChannelSelection | None]) -> ChannelSelection | None:
    """Concatenate selections from the same file. Return None if the first layer has no selection."""
    first = selections[0]
    if not first:
        return None
    indices = tuple(index for selection in selections if selection for index in selection.indices)
    return ChannelSelection(indices, first.total_count)


def _read_time_calibration(source: ImageSource | None) -> AxisCalibration:
    """Return the calibration of the T axis in the file. Its size is 0 if it is absent or unreadable."""
    uncalibrated = AxisCalibration(0.0, None)
    if source is not None:
        with suppress(InputError, OSError), source.open_raw_image() as raw_image:
            return raw_image.calibration.get("T", uncalibrated)
    return uncalibrated


@lru_cache(1024)
def _read_provenance(path: Path, shape: tuple[int, ...], _layer_id: object) -> Provenance:
    """Read the metadata of a layer's file, without its pixels. `_layer_id` makes the cache specific to one layer.

    If the file is missing or has changed shape, the result has only a `source`, so that the layer remains usable.
    """
    source = ImageSource((path,))
    image_format = find_format(path)
    if image_format and not image_format.decodes_on_open:
        with suppress(InputError, OSError), open_scenes(path) as scenes:
            raw_image = scenes[0]
            # A layer from a multi-scene file of another format could be any of its scenes.
            is_first_scene = image_format is TIFF or len(scenes) == 1
            if is_first_scene and tuple(raw_image.data.shape) == shape:
                channel_count = raw_image.size("C")
                return Provenance(
                    source,
                    channel_names=clean_channel_names(raw_image.channel_names, channel_count),
                    channel_selection=ChannelSelection(tuple(range(channel_count)), channel_count),
                    calibration=raw_image.calibration,
                    axes=raw_image.axes,
                    display=raw_image.display,
                )
    return Provenance(source)
