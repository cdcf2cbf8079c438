"""Training images and their annotations."""

from __future__ import annotations

from dataclasses import dataclass, field

from napari_woperator.compute import SparseLabels, TrackCorrection

from ..layers.image_adapter import LayerImage
from .example_objects import ExampleObjects


@dataclass(frozen=True)
class Annotation:
    """An image with its strokes and example objects.

    Annotations compare by content, so undoing a stroke makes an earlier result current again.
    """

    image: LayerImage
    strokes: SparseLabels = field(compare=False)
    examples: SparseLabels | None = field(default=None, compare=False)
    digest: str = field(init=False)

    def __post_init__(self) -> None:
        examples_digest = self.examples.digest if self.examples else ""
        object.__setattr__(self, "digest", self.strokes.digest + examples_digest)

    @classmethod
    def create_empty(cls, image: LayerImage) -> Annotation:
        """Return an annotation of `image` without strokes."""
        return cls(image, SparseLabels.create_empty(image.grid.shape))

    @property
    def has_strokes(self) -> bool:
        """Whether any pixel is labelled."""
        return len(self.strokes.ids) > 0


class TrainingImage:
    """One image of a project, with the annotation that was last read from its strokes layer.

    Attributes
    ----------
    image : LayerImage
        The current state of the image.
    examples : ExampleObjects
        All examples, including withdrawn ones, which a redo can restore.
    track_corrections : tuple of TrackCorrection
        The constraints on tracking. They are not an input of training.
    stored_annotation : Annotation
        The last annotation that was read. It outlives the strokes layer, in case the image is closed next.
    is_closed : bool
        A closed image is not trained on, but its strokes stay in the project.
    has_layer : bool
        Whether a strokes layer is open for the image.
    is_from_sample : bool
        Whether that layer came with a bundled sample.
    is_edited : bool
        Whether the strokes have been edited in this viewer.
    alignment_error : str or None
        The error message if the strokes layer is not aligned with the image.
    """

    def __init__(self, annotation: Annotation) -> None:
        self.image = annotation.image
        self.examples = ExampleObjects.from_labels(annotation.examples, annotation.strokes)
        self.stored_annotation = annotation
        self.track_corrections: tuple[TrackCorrection, ...] = ()
        self.is_closed = False
        self.has_layer = False
        self.is_from_sample = False
        self.is_edited = False
        self.alignment_error: str | None = None

    @property
    def name(self) -> str:
        """The name of the first image layer."""
        return self.image.layer.name

    @property
    def annotation(self) -> Annotation:
        """The annotation that is trained on and saved. Deleting the strokes layer of an open image empties it."""
        if self.is_closed or self.has_layer:
            return self.stored_annotation
        return Annotation.create_empty(self.image)

    @property
    def has_strokes(self) -> bool:
        """Whether `annotation` has any strokes."""
        return (self.is_closed or self.has_layer) and self.stored_annotation.has_strokes

    @property
    def has_annotations(self) -> bool:
        """Whether there are strokes or track corrections, which keep a closed image in the project."""
        return self.has_strokes or bool(self.track_corrections)

    @property
    def has_user_strokes(self) -> bool:
        """Whether there are strokes other than the unedited ones of a sample."""
        return self.has_strokes and (self.is_edited or not self.is_from_sample)
