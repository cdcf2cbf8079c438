"""Unbiased estimates of accuracy and class fractions, from randomly sampled pixels that the user labels."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
