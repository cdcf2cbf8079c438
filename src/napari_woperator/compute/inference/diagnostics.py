"""Problems that prediction detects in an image, and the warnings that report them."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

from ..preprocessing.illumination.channels import Illuminations
from ..preprocessing.illumination.normalised_image import BlockIndex
from ..preprocessing.illumination.surfaces import Diagnosis, Illumination
from .novelty import NoveltyCounts

MIN_CONFIDENCE = 0.5
"""A frame with a lower confidence is out of distribution."""
MIN_STRUCTURE_COUNT = 4
"""A smaller `structure_count` is debris in an empty field, and causes no warning."""
MAX_LISTED_FRAMES = 5


@dataclass(frozen=True, eq=False)
class TileDiagnostics:
    """The diagnostics of one tile.

    Attributes
    ----------
    frame : int
    invalid_count : int
        The number of NaN or infinite pixels.
    blocks : mapping
        The estimated illumination of each channel, for each illumination block that the tile overlaps.
    novelty : NoveltyCounts or None
        None if the model has no feature density.
    """

    frame: int
    invalid_count: int
    blocks: Mapping[BlockIndex, Illuminations]
    novelty: NoveltyCounts | None


@dataclass(frozen=True, eq=False)
class _FrameDiagnostics:
    """The merged diagnostics of the tiles of one frame."""

    channels: list[Illuminations]  # for each channel, the illumination of each block
    novelty: NoveltyCounts | None

    @classmethod
    def from_tiles(cls, tiles: Sequence[TileDiagnostics]) -> Self:
        blocks = {index: illuminations for tile in tiles for index, illuminations in tile.blocks.items()}
        channels = list(zip(*(blocks[index] for index in sorted(blocks)), strict=True))
        counts = [tile.novelty for tile in tiles if tile.novelty is not None]
        return cls(channels, sum(counts, NoveltyCounts()) if counts else None)

    @property
    def is_training_frame(self) -> bool:
        return self.novelty is not None and self.novelty.is_training_frame

    def compute_confidence(self) -> float:
        """Return the confidence, from 0 to 1. A feature density supersedes the tint, which varies with composition."""
        if self.novelty is None:
            return self._compute_illumination_confidence({Diagnosis.OUT_OF_DISTRIBUTION, Diagnosis.UNKNOWN_TINT})
        is_suppressed = bool(self._find_channels(lambda block: block.is_suppressed))
        structure_count = sum(block.structure_count for blocks in self.channels for block in blocks)
        is_empty = bool(self.channels) and structure_count <= MIN_STRUCTURE_COUNT and not is_suppressed
        if is_empty or self.is_training_frame:
            return 1.0
        # Flat areas, such as bare glass and padding, are no evidence, unless normalisation is what flattened them.
        feature_confidence = self.novelty.compute_confidence(includes_flat=is_suppressed)
        if self._find_channels(lambda block: block.is_noisy):  # noise explains the outliers
            feature_confidence = max(feature_confidence, MIN_CONFIDENCE)
        # Blurred or inverted objects can leave most grid points, those on the background, unchanged.
        return min(feature_confidence, self._compute_illumination_confidence({Diagnosis.OUT_OF_DISTRIBUTION}))

    def _compute_illumination_confidence(self, diagnoses: set[Diagnosis]) -> float:
        """Return the lowest fraction of the structure without `diagnoses` in any channel that affects the result."""
        confidence = 1.0
        for index, blocks in enumerate(self.channels):
            if self.novelty is not None and index not in self.novelty.channels:
                continue
            outlier_count = sum(block.structure_count for block in blocks if block.diagnosis in diagnoses)
            total_count = max(sum(block.structure_count for block in blocks), MIN_STRUCTURE_COUNT / MIN_CONFIDENCE)
            confidence = min(confidence, float(1 - outlier_count / total_count))
        return confidence

    def list_ambiguous_channels(self) -> list[int]:
        """Return the indices of the channels in which most blocks are ambiguous."""
        if self.is_training_frame:
            return []
        return self._find_channels(lambda block: block.diagnosis is Diagnosis.AMBIGUOUS)

    def _find_channels(self, predicate: Callable[[Illumination], bool]) -> list[int]:
        """Return the indices of the channels in which most blocks satisfy `predicate`."""
        return [index for index, blocks in enumerate(self.channels) if sum(map(predicate, blocks)) > len(blocks) / 2]


def compute_confidences(diagnostics: Iterable[TileDiagnostics]) -> dict[int, float]:
    """Return the confidence, from 0 to 1, of each frame index in `diagnostics`. It does not depend on the tiling."""
    return {index: frame.compute_confidence() for index, frame in _merge_tiles(diagnostics).items()}


def format_warnings(diagnostics: Sequence[TileDiagnostics], frame_count: int) -> list[str]:
    """Return the warnings for the `diagnostics` of all tiles. They do not depend on the tiling."""
    frames = _merge_tiles(diagnostics)
    messages = []
    invalid_count = sum(tile.invalid_count for tile in diagnostics)
    if invalid_count:
        messages.append(f"{invalid_count} pixels are NaN or infinite, and got label 0.")
    outlier_frames = [
        index
        for index, frame in frames.items()
        # An ambiguous frame gets the more specific warning below.
        if frame.compute_confidence() < MIN_CONFIDENCE and not frame.list_ambiguous_channels()
    ]
    if outlier_frames:
        verb = "is" if len(outlier_frames) == 1 else "are"
        messages.append(
            f"{_format_frames(outlier_frames, frame_count)} {verb} unlike the training images at any exposure: another "
            "stain or specimen, or out of focus? Check the result, or train with strokes on it."
        )
    ambiguous = [(index, channel) for index, frame in frames.items() for channel in frame.list_ambiguous_channels()]
    if ambiguous:
        frames_text = _format_frames([frame for frame, _ in ambiguous], frame_count)
        channels_text = ", ".join(str(channel + 1) for channel in sorted({channel for _, channel in ambiguous}))
        messages.append(
            f"{frames_text}: the classes differ by their level in channel {channels_text}, and its levels here match "
            "too few of them to tell another exposure from another specimen. The gain of the training images was "
            "kept, unless the noise showed another. If the exposure did change, train with strokes on this image."
        )
    return messages


def _merge_tiles(diagnostics: Iterable[TileDiagnostics]) -> dict[int, _FrameDiagnostics]:
    """Return the diagnostics by frame index, in ascending order."""
    tiles_by_frame = defaultdict(list)
    for tile in diagnostics:
        tiles_by_frame[tile.frame].append(tile)
    return {frame: _FrameDiagnostics.from_tiles(tiles) for frame, tiles in sorted(tiles_by_frame.items())}


def _format_frames(frames: Sequence[int], frame_count: int) -> str:
    """Return the subject of a warning about `frames`, such as "Frames 1, 3"."""
    if frame_count == 1:
        return "The image"
    distinct_frames = sorted(set(frames))
    text = ", ".join(map(str, distinct_frames[:MAX_LISTED_FRAMES]))
    if len(distinct_frames) > MAX_LISTED_FRAMES:
        text += f" and {len(distinct_frames) - MAX_LISTED_FRAMES} more"
    return f"Frame {text}" if len(distinct_frames) == 1 else f"Frames {text}"
