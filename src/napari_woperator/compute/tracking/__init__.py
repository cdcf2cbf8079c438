"""Linking objects through time, with divisions.

`linking.py` is the pipeline. It turns a table of objects into `detections.py`, registers the frames (`drift.py`), and
alternates between fitting a model to the movie (`motion.py`, `rates.py`, `model.py`) and scoring candidate events
(`hypotheses.py`), among which `assignment.py` selects. `segmentation_errors.py` resolves transient splits and merges,
and `corrections.py` holds the user's constraints. The result is in `tracks.py`, its measurements in `tables.py`.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
