"""Reading the inputs and segmentations of a finished batch, for validation."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ....compute import Array, ClassTable, Image, InputError, infer_axes
from ...discovery import list_images, list_scenes
from ...source import ImageSource
from ...validation.validation_set import ValidatedImage
from ..outputs.run_state import RunState
from ..outputs.validation_file import POINT_AXES, SegmentationFiles, describe_images, match_records
from .current_records import load_current_records


class FinishedBatch:
    """The results that are in `output_directory` at the time of construction.

    Attributes
    ----------
    output_directory : Path
    class_table : ClassTable
        The classes of all results.
    image_count : int

    Raises
    ------
    InputError
        If the directory contains no results.
    """

    def __init__(self, output_directory: Path) -> None:
        state = RunState.load(output_directory)
        records, _ = load_current_records(output_directory, state)
        if not records:
            raise InputError(f"{output_directory} contains no batch results: choose the output directory of a batch.")
        names: dict[int, str] = {}
        colours: dict[int, str] = {}
        for record in records:
            names.update(zip(record.summary["class"].tolist(), record.summary["name"].tolist(), strict=True))
            colours.update(record.metadata.colours)
        self.output_directory = output_directory
        self.class_table = ClassTable.from_ids(names, names, colours)
        self.image_count = len(records)
        self._records = [record.metadata for record in records]
        self._state = state

    def describe_images(self) -> tuple[ValidatedImage, ...]:
        """Return the identity of every image."""
        return describe_images(self.output_directory, self._records)

    def has_images(self, images: Sequence[ValidatedImage]) -> bool:
        """Return whether each of `images` is an unchanged input of this batch."""
        digests_by_name = {record.stem: record.content_hash for record in self._records}
        return all(digests_by_name.get(image.name) == image.digest for image in images)

    def open_segmentations(self, images: Sequence[ValidatedImage]) -> Sequence[Array]:
        """Return the segmentation of each of `images`, over POINT_AXES."""
        return SegmentationFiles(self.output_directory, match_records(images, self._records))

    def open_image(self, image: ValidatedImage) -> tuple[Image, str]:
        """Return the input of `image` with all its channels, and the axes of its points."""
        (record,) = match_records([image], self._records)
        input_path = (self.output_directory / record.input_path).resolve()
        files = record.list_input_files(self.output_directory)
        if record.stacked_axes:
            sources = list_scenes(ImageSource(tuple(files), stacked=tuple(record.stacked_axes)))
        else:
            # The component file of a scene in a zarr store is its subgroup, which has no scene name if opened directly.
            sources = list_images([input_path, *files], pattern=self._state.group).sources
        source = next((source for source in sources if source.scene_name == record.scene_name), None)
        if source is None:
            raise InputError(f"{input_path} no longer contains the scene “{record.scene_name}”.")
        label_shape = tuple(size for size in image.shape if size > 1)

        def resolve_axes(shape: tuple[int, ...]) -> str:
            return (self._state.default_axes or infer_axes(shape, label_shape)).upper()

        pixels = replace(source, axes=self._state.axes).read(resolve_axes)
        if (shape := tuple(map(pixels.size, POINT_AXES))) != image.shape:
            raise InputError(f"{source.title} has shape {shape} ({POINT_AXES}), but its segmentation {image.shape}.")
        return pixels, POINT_AXES
