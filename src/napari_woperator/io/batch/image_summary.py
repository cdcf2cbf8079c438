"""The tables and the thumbnail that a batch records for one image."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np

from ...compute import Analysis, AnalysisResult, Array, ClassTable, Image, summarise
from ...compute.objects import Columns, add_object_counts
from ...compute.runtime import ProgressCallback
from .object_sets import CLASS_SET_NAME
from .outputs.records import Metadata, Record
from .reporting.thumbnail import render_class_thumbnail, render_object_thumbnail


@dataclass
class ImageSummary:
    """The fields of a `Record` that describe the labels and the objects.

    Attributes
    ----------
    summary : Columns
        A row for each frame and class.
    thumbnail : bytes
        A JPEG image.
    objects : Columns
        A row for each object of a single class. Empty if there is an analysis.
    set_summary : Columns
    set_tables : dict of str to Columns
        Both are empty unless there is an analysis.
    """

    summary: Columns
    thumbnail: bytes = b""
    objects: Columns = field(default_factory=dict)
    set_summary: Columns = field(default_factory=dict)
    set_tables: dict[str, Columns] = field(default_factory=dict)

    @classmethod
    def from_results(
        cls,
        image: Image,
        labels: Array,
        class_table: ClassTable,
        objects: tuple[Analysis, AnalysisResult] | None,
        within: Array | None,
        threads: int | None,
        progress: ProgressCallback,
    ) -> Self:
        """Summarise `labels` inside the mask `within`, and any `objects`, whose sets the thumbnail outlines."""
        summary = summarise(labels, image, class_table.names, within=within, threads=threads, progress=progress)
        if objects is None:
            return cls(summary, render_class_thumbnail(image, labels, class_table.colours))
        analysis, result = objects
        outlined_sets = [
            (result.objects[object_set.name], class_table.colours[object_set.classes[0]])
            for object_set in analysis.object_sets
            if object_set.classes  # An expanded set has no class, and so no colour in the legend.
        ]
        thumbnail = render_object_thumbnail(image, outlined_sets)
        return cls(summary, thumbnail, set_summary=result.summary, set_tables=result.tables)

    def convert_set_to_class(self, class_id: int) -> None:
        """Record the only set of `create_class_analysis` as the objects of `class_id`."""
        self.objects = self.set_tables[CLASS_SET_NAME]
        self.objects["class"] = np.full(len(self.objects["object"]), class_id)
        self.summary = add_object_counts(self.summary, self.objects, class_id)
        self.set_summary = {}
        self.set_tables = {}

    def add_confidences(self, confidences: dict[int, float], previous_record: Record | None) -> None:
        """Add a column of `confidences` by frame. If nothing was predicted, those of `previous_record` remain."""
        previous = previous_record.summary if previous_record else {}
        if not confidences and "confidence" in previous:
            confidences = dict(zip(previous["frame"].tolist(), previous["confidence"].tolist(), strict=True))
        for table in (self.summary, self.set_summary):
            if table and confidences:
                table["confidence"] = np.round([confidences[frame] for frame in table["frame"].tolist()], 3)

    def create_record(self, metadata: Metadata, tracks: Columns) -> Record:
        """Return the record of these tables, `metadata` and the table of `tracks`."""
        return Record(
            metadata, self.summary, self.objects, self.thumbnail, self.set_summary, self.set_tables, tracks=tracks
        )
