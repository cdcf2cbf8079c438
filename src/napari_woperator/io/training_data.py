"""Reading pairs of image and label files as a project to train on."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ..compute import ClassTable, Image, InputError, SparseLabels, infer_axes
from . import outlines
from .discovery import PathLike
from .labels import decode_labels, read_labels
from .outlines.suffixes import is_outline_file
from .project.contents import Project, ProjectEntry
from .reading import apply_overrides, drop_channel_metadata, load_scene
from .source import align_to_axes

_WHITE_ID = 255


def read_examples(
    pairs: Sequence[tuple[PathLike, PathLike]],
    axes: str | None = None,
    spacing: Sequence[float] | None = None,
    *,
    scenes: Sequence[int | str] = (),
    channels: Sequence[int | str] | None = None,
    object_files: Sequence[PathLike] = (),
    object_class: int | None = None,
) -> Project:
    """Read images with their labels, and the class names and colours that the label files contain.

    Parameters
    ----------
    pairs : sequence of (path-like, path-like)
        Each image file and its label file. The labels may be outlines, whose areas are then also example objects.
    axes : str, optional
        Overrides the axes of every image.
    spacing : sequence of float, optional
        Overrides the pixel size of every image, in micrometres.
    scenes : sequence of int or str, optional
        The scene to read, by name or by number from 1: one for all pairs, or one for each.
    channels : sequence of int or str, optional
        The channels to read, by name or by number from 1. They are taken to be the same channels in every image,
        whatever their names.
    object_files : sequence of path-like, optional
        For each pair, an instance mask or outlines of example objects.
    object_class : int, optional
        The class id with which to label the pixels of those objects.

    Returns
    -------
    Project
        With an entry for each pair.
    """
    if object_files and len(object_files) != len(pairs):
        raise InputError(f"There are {len(object_files)} object files for {len(pairs)} images: give one for each.")
    entries = []
    outline_classes = ClassTable()
    palette_colours: dict[int, str] = {}  # from the colour tables of files that store ids
    decoded_colours: dict[int, str] = {}  # from files that store colours
    id_coded_labels = []
    for index, scene in enumerate(broadcast_scenes(scenes, len(pairs))):
        image_path, labels_path = pairs[index]
        source, raw_image = load_scene(image_path, scene)
        source = apply_overrides(source, axes, spacing, channels)
        objects = None
        is_id_coded = False
        if is_outline_file(labels_path):
            image = source.read(raw_image=raw_image)
            shapes = outlines.read_outlines(labels_path)
            strokes, objects, outline_classes = outlines.rasterise_outlines(shapes, image, outline_classes)
        else:
            labels, is_colour_coded = decode_labels(labels_path, decoded_colours)
            image = source.read(partial(infer_axes, labels_shape=labels.data.shape), raw_image)
            strokes = align_to_axes(labels, labels_path, image.label_axes, image.label_shape)
            if is_colour_coded:
                decoded_colours |= labels.palette
            else:
                palette_colours = {**labels.palette, **palette_colours}
                is_id_coded = True
        if object_files:
            objects = _read_objects(object_files[index], image)
            if object_class is not None:
                strokes = _add_object_labels(strokes, objects, object_class)
        if is_id_coded:
            id_coded_labels.append((labels_path, strokes))
        if channels and index > 0:
            image = drop_channel_metadata(image)
        entries.append(ProjectEntry(Path(image_path).name, strokes, image, source, objects=objects))

    if decoded_colours:
        _check_black_and_white(id_coded_labels)
    if outline_classes.ids and (id_coded_labels or decoded_colours):
        raise InputError(
            "Some label files are outlines and others are images, so it is undefined which class is which id."
        )
    return Project(entries, outline_classes.names, palette_colours | decoded_colours | dict(outline_classes.colours))


def broadcast_scenes(scenes: Sequence[int | str], image_count: int) -> Sequence[int | str | None]:
    """Return a scene for each of `image_count` images, from none (giving None), one for all, or one for each."""
    if len(scenes) == image_count:
        return scenes
    if len(scenes) > 1:
        raise InputError(f"There are {len(scenes)} scenes for {image_count} images: give one for all, or one for each.")
    return [scenes[0] if scenes else None] * image_count


def _read_objects(path: PathLike, image: Image) -> SparseLabels:
    """Return the object ids from an instance mask or a file of outlines."""
    if is_outline_file(path):
        return outlines.rasterise_outlines(outlines.read_outlines(path), image, ClassTable()).objects
    return SparseLabels.of(read_labels(path, image).data)


def _add_object_labels(strokes: Any, objects: SparseLabels, class_id: int) -> SparseLabels:
    """Return the union of `strokes` and the pixels of `objects`, which are labelled as `class_id`."""
    object_labels = SparseLabels(objects.shape, objects.indices, np.full(len(objects.ids), class_id))
    return SparseLabels.from_parts(objects.shape, [object_labels, SparseLabels.of(strokes)])


def _check_black_and_white(id_coded_labels: Sequence[tuple[PathLike, Any]]) -> None:
    """Raise unless the labels have only 0 and 255, which mean the same as ids and as colours."""
    for path, strokes in id_coded_labels:
        if set(SparseLabels.of(strokes).pixel_counts) - {_WHITE_ID}:
            raise InputError(
                f"{path} stores ids and other label files store colours, so it is undefined which colour is which id. "
                "Save all labels the same way."
            )
