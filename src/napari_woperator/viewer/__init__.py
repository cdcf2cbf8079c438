"""Trainable segmentation on napari layers.

This package does not import Qt, so all of it works on a bare `ViewerModel`. The public interface is `segment`,
`Session`, and the modules `files` and `objects`. Each sub-package imports only from those listed before it:
`scheduling`, `layers`, `geometry`, `model`, `views`, `controllers`, `commands`.
"""

from .api import segment
from .session import Session

__all__ = ["Session", "segment"]
