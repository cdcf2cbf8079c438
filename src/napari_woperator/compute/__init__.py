"""Training and application of W-operators on arrays, independent of napari and Qt.

Names are imported on first use, so that reading the settings does not import numba.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
