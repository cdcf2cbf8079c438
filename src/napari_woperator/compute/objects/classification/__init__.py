"""Assigning a class to each object, from a few labelled objects or by a `threshold` on a column of its table.

`features` describes each object in an image that conforms to the `settings`, from the sums of `pooling`. `training`
finds the labelled objects and fits the `discriminant`, which a `classifier` stores and applies. Only the features take
long, so an interactive caller keeps them, and repeats `find_object_labels`, `fit_object_classifier` and `classify`.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
