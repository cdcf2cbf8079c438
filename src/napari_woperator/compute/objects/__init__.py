"""Instance segmentation of one class, and the measurement of the resulting objects.

`scores` predicts each pixel's log-odds of lying in the class, and in the seed of an object. `splitting` turns those
scores into an image of object ids, `postprocessing` applies the `filters` to it, and `measurement` makes its tables.
`editing` turns a user's corrections into instance annotations. Only training imports `fit`.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
