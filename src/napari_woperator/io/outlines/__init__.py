"""Reading, writing, rasterising and tracing the vector outlines of QuPath (GeoJSON) and ImageJ (ROIs)."""

from typing import TYPE_CHECKING

import lazy_loader

if TYPE_CHECKING:
    from .geojson import write_geojson
    from .imagej.writer import write_rois
    from .outline import Outline
    from .rasterisation import RasterisedOutlines, rasterise_outlines
    from .reading import read_outlines
    from .tracing import trace_objects

# Submodules are imported on first use, so that importing `suffixes` at start-up does not import shapely and roifile.
__getattr__, __dir__, _ = lazy_loader.attach(
    __name__,
    submod_attrs={
        "geojson": ["write_geojson"],
        "imagej.writer": ["write_rois"],
        "outline": ["Outline"],
        "rasterisation": ["RasterisedOutlines", "rasterise_outlines"],
        "reading": ["read_outlines"],
        "tracing": ["trace_objects"],
    },
)

__all__ = [
    "Outline",
    "RasterisedOutlines",
    "rasterise_outlines",
    "read_outlines",
    "trace_objects",
    "write_geojson",
    "write_rois",
]
