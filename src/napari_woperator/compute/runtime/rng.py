"""Random number generation for training. Prediction is deterministic and does not use it."""

import numpy as np

RandomState = np.random.RandomState


def create_rng(seed: int) -> RandomState:
    """Return a generator whose stream depends only on `seed`.

    NumPy guarantees the streams of `RandomState` and `PCG64` across releases, but not those of `Generator`.
    """
    return RandomState(np.random.PCG64(seed))
