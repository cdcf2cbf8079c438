"""Finding the open layers that are channels of the same image."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from napari.layers import Image

from .image_adapter import ImageLayers, can_be_channels, group_composites
from .provenance import get_provenance


def find_channel_layers(layers: ImageLayers, open_layers: Sequence[Image]) -> ImageLayers:
    """Return `layers` with the other channels of their image among `open_layers`.

    Channels of one file are returned in the file's order. Without a file, the layers that napari blends into one
    composite are the channels.
    """
    source = get_provenance(layers[0]).source
    if source is None:
        return next((group for group in group_composites(open_layers) if set(layers) <= set(group)), layers)
    layers_by_channel: dict[int, Image] = {}
    for layer in (*layers, *open_layers):  # a duplicated layer must not displace the segmented one
        provenance = get_provenance(layer)
        selection = provenance.channel_selection
        if provenance.source is None or selection is None or len(selection.indices) != 1:
            continue
        is_same_image = replace(provenance.source, channels=source.channels) == source
        if is_same_image and can_be_channels(layers[0], layer):
            layers_by_channel.setdefault(selection.indices[0], layer)
    channel_layers = tuple(layers_by_channel[index] for index in sorted(layers_by_channel))
    return channel_layers if set(layers) <= set(channel_layers) else layers
