"""The signed logarithmic scales on which feature values are stored as int8."""

import math
from typing import NamedTuple


class Quantisation(NamedTuple):
    """The parameters of `simd.quantise_vector`.

    Attributes
    ----------
    bits : int
        There are ``2**bits`` steps for each doubling of ``abs(value) + knee``.
    knee : float
        The magnitude below which the steps are uniform.
    """

    bits: int
    knee: float

    def dequantise_threshold(self, threshold: int) -> float:
        """Return the feature value above which the quantised value exceeds `threshold`."""
        step_count = threshold + 1 if threshold >= 0 else -threshold
        steps_per_octave = 2**self.bits
        octaves, steps = divmod(step_count, steps_per_octave)
        return math.copysign(self.knee * (2**octaves * (1 + steps / steps_per_octave) - 1), threshold)


# Both scales saturate at a magnitude of about 4.
DIFFERENCE_SCALE = Quantisation(bits=4, knee=2.0**-6)
"""Small steps near 0."""
INTENSITY_SCALE = Quantisation(bits=5, knee=2.0**-2)
"""Nearly uniform steps."""
