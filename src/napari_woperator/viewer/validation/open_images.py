"""The open images and their predictions, with the interface of `FinishedBatch`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from napari_woperator.compute import Array, ClassTable, Image, InputError, Operator
from napari_woperator.compute.inference import PixelClassifier
from napari_woperator.io.validation.validation_set import ValidatedImage

from ..layers.image_adapter import LayerImage
from ..model.requests import OperatorOrigin


@dataclass(frozen=True)
class OpenImages:
    """An `operator`, identified by its `origin`, applied to `images`. The methods are safe to call in a worker."""

    images: tuple[LayerImage, ...]
    origin: OperatorOrigin
    operator: Operator = field(compare=False)

    @property
    def class_table(self) -> ClassTable:
        """The classes of the operator."""
        return self.operator.class_table

    @property
    def image_count(self) -> int:
        """The number of images."""
        return len(self.images)

    def describe_images(self) -> tuple[ValidatedImage, ...]:
        """Return the identity of every image."""
        return tuple(
            ValidatedImage(name=image.layer.name, digest=image.channel_first_digest, shape=image.image.label_shape)
            for image in self.images
        )

    def open_segmentations(self, images: Sequence[ValidatedImage]) -> Sequence[Array]:
        """Return the lazy prediction for each of `images`."""
        classifier = PixelClassifier(self.operator.record)
        inputs = [classifier.prepare_image(self._find_image(image)) for image in images]
        return [classifier.create_label_view(image, threads=None) for image in inputs]

    def open_image(self, image: ValidatedImage) -> tuple[Image, str]:
        """Return the pixels of `image`, and the axes of its points."""
        pixels = self._find_image(image)
        return pixels, pixels.label_axes

    def _find_image(self, validated_image: ValidatedImage) -> Image:
        for image in self.images:
            if (
                image.image.label_shape == validated_image.shape
                and image.channel_first_digest == validated_image.digest
            ):
                return image.image
        raise InputError(f"“{validated_image.name}” is closed or has changed: open it, or clear the validation points.")
