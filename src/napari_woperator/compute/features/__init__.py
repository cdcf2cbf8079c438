"""Feature maps: the filtered, quantised copies of an image that window points are tested on.

`registry` describes every feature, and `extraction` computes the feature maps of one block.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
