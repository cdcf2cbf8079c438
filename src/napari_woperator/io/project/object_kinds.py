"""The kinds of the objects of one set, and the clicks that they are learned from, as a project stores them."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt

from ...compute import MAX_ID, ObjectClassifier, ObjectSet, ThresholdClassifier
from ...compute.data import Colour

KindId = Annotated[int, Field(ge=1, le=MAX_ID)]


class ObjectClick(BaseModel):
    """A pixel that labels whichever object covers it, so that it remains valid when the objects are found again.

    Attributes
    ----------
    image_digest : str
        The pixel digest of the image, with any channel axis first.
    index : tuple of int
        The pixel, along the label axes of the image.
    kind_id : int
    """

    model_config = ConfigDict(frozen=True, extra="forbid")

    image_digest: str
    index: tuple[NonNegativeInt, ...]
    kind_id: KindId


class ObjectKinds(BaseModel):
    """How the objects of one set are classified.

    Attributes
    ----------
    names, colours : dict of int to str
        The name of each kind that can be clicked, and any "#rrggbb" colours that are not the defaults.
    clicks : tuple of ObjectClick
        In the order in which they were made.
    classifier : ObjectClassifier or ThresholdClassifier or None
        The classifier that was last fitted to `clicks` or came with an operator, or a threshold that replaces it.
    """

    model_config = ConfigDict(frozen=True, extra="forbid")

    names: dict[KindId, Annotated[str, Field(min_length=1)]] = {1: "kind 1", 2: "kind 2"}
    colours: dict[KindId, Colour] = {}
    clicks: tuple[ObjectClick, ...] = ()
    classifier: Annotated[ObjectClassifier | ThresholdClassifier, Field(discriminator="kind")] | None = None

    @property
    def threshold(self) -> ThresholdClassifier | None:
        """`classifier`, if it is a threshold."""
        return self.classifier if isinstance(self.classifier, ThresholdClassifier) else None

    def apply_to_set(self, object_set: ObjectSet) -> ObjectSet:
        """Return `object_set` with `classifier` and, unless that is a threshold, with `names` and `colours`."""
        if not isinstance(self.classifier, ObjectClassifier):
            return object_set.replace_fields(classifier=self.classifier)
        return object_set.replace_fields(classifier=self.classifier, kind_names=self.names, kind_colours=self.colours)
