"""Migration of the JSON description from earlier format versions. All strings here are stored keys and values.

Versions 2 and 3 need no migration: the keys that they lack are optional, and their `appearance` is converted on use.
"""

from typing import Any

_LOCAL_KINDS = ("mean", "contrast", "relative contrast", "Laplacian", "gradient", "dark line", "bright line")
_TEXTURE_KINDS = ("edge strength", "coherence", "upright edges", "slanted edges", "skew", "fineness", "roundness")
_VERSION_1_FEATURE_MAPS = (
    ("pixel", -1, None),
    *((kind, level, None) for level in range(4) for kind in _LOCAL_KINDS),
    *(
        (kind, level, source_level)
        for source_level in range(-1, 3)
        for level in (2, 3)
        if level > source_level
        for kind in _TEXTURE_KINDS
    ),
    *(("vote", level, None) for level in (1, 2, 3)),
)
"""(kind, pyramid level, source level). Version 1 identified a feature map by its index in this sequence."""


def migrate_version_1(description: dict[str, Any]) -> dict[str, Any]:
    """Return a version 1 `description` in the current format.

    Version 1 stored no intensity model of the training images, so its channels are normalised by their range.
    """
    model = {}
    if description["method"]["name"] == "multiscale":
        model["planes"] = [
            {"kind": kind, "level": level, "grain": source_level}
            for kind, level, source_level in _VERSION_1_FEATURE_MAPS
        ]
    channels = description["normalisation"]["channels"]
    normalisation = description["normalisation"] | {
        "channels": [_migrate_channel(channel) for channel in channels],
        "binary": all(_is_binary_channel(channel) for channel in channels),
    }
    return description | {
        "method": description["method"] | {"scale": 1},
        "scale": (1, 1, 1),
        "blended_slices": 0,
        "model": model,
        "normalisation": normalisation,
    }


def _migrate_channel(channel: dict[str, float]) -> dict[str, Any]:
    # `contrast` is the range divided by the noise, or 0 without noise. `structure` is about 1 for pure noise.
    if not channel["contrast"]:
        max_background_deviation = 0.01
    elif channel["structure"] > 2:
        max_background_deviation = 0.5 / channel["contrast"]
    else:
        max_background_deviation = 0.0
    return {
        "centre": channel["centre"],
        "spread": channel["spread"],
        "background": channel["blank"],
        "calm": max_background_deviation,
        "appearance": None,
    }


def _is_binary_channel(channel: dict[str, float]) -> bool:
    """Version 1 mapped binary images to 0 and 1, starting at their lower value, and other images to -0.5 to 0.5."""
    return channel["contrast"] == 0 and channel["centre"] == 0 and channel["quiet"] in (0, 1)
