"""What training decided from the labels, as an operator reports it."""

from dataclasses import dataclass

_FEATURE_DESCRIPTIONS = {
    "level": "the intensity at each pixel",
    "local": "intensity and isotropic structure within a few pixels",
    "context": "isotropic structure and wide surroundings",
    "oriented": "structure, surroundings and direction; results change if the specimen is rotated",
}


@dataclass(frozen=True)
class TrainingDecisions:
    """The choices that training made.

    Attributes
    ----------
    features : {"level", "local", "context", "oriented"} or None
        The feature set of a Multiscale operator. None for other methods, and for operators of release 0.2.0 or earlier.
    held_out_errors : dict of str to float
        The cross-validated error, from 0 to 1, of each feature set that was tried.
    scale : float
        The size of a working pixel, in pixels of the training images.
    smoothing : float or None
        The sigma of the final smoothing, in working pixels. None for other methods than Multiscale.
    absolute_channels : tuple of str
        The channels whose gain is never inferred from the brightness of one class.
    """

    features: str | None
    held_out_errors: dict[str, float]
    scale: float
    smoothing: float | None
    absolute_channels: tuple[str, ...]

    def describe(self) -> dict[str, str]:
        """Return a title and a sentence for each decision."""
        lines = {}
        if self.features:
            lines["Features"] = f"{self.features} ({_FEATURE_DESCRIPTIONS[self.features]})"
        if self.held_out_errors:
            lines["Held-out error"] = ", ".join(f"{name} {error:.1%}" for name, error in self.held_out_errors.items())
        lines["Scale"] = f"{self.scale:g} x the pixel size"
        if self.smoothing is not None:
            lines["Smoothing"] = f"sigma {self.smoothing:g}" if self.smoothing else "none"
        lines["Absolute channels"] = ", ".join(self.absolute_channels) or "none"
        return lines
