"""The state that the widgets display, collected once per update."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from napari.layers import Image, Labels, Shapes

from napari_woperator import compute, io
from napari_woperator.compute.data import Index
from napari_woperator.compute.objects import PIXEL_UNIT, Columns, Correction
from napari_woperator.io.project.object_kinds import ObjectKinds
from napari_woperator.io.project.recovery import UnsavedProject

from .components import Components
from .geometry.regions import RegionLayer
from .layers.image_adapter import ImageLayers, LayerImage
from .model.annotations import TrainingImage
from .model.project import ProjectModel
from .model.requests import DEFAULT_OBJECT_SET, OperatorOrigin, PointTest, ResultRequest, TrainingSettings
from .model.results import OBJECT_KINDS, Result, ResultKind
from .scheduling.task_runner import Task, TaskKind
from .views.class_display import OverlayMode


@dataclass(frozen=True, eq=False)
class SegmentationSnapshot:
    """One segmentation layer."""

    layer: Labels
    image_layers: ImageLayers
    class_table: compute.ClassTable
    is_outdated: bool


@dataclass(frozen=True, eq=False)
class ObjectSetSnapshot:
    """One object set of a full image."""

    name: str
    image_layer: Image
    objects_layer: Labels
    kind_table: compute.ClassTable
    table: Columns | None
    """The measurements of the objects, or None unless they are current."""
    frame_count: int
    time_step: float | None


@dataclass(frozen=True)
class ObjectsSnapshot:
    """The settings for finding, correcting, measuring and classifying objects."""

    sets: list[ObjectSetSnapshot]
    """From the least recently computed."""
    analysis: compute.Analysis | None
    is_analysis_live: bool
    kinds: Mapping[str, ObjectKinds]
    kind_id: int | None
    """The kind that a click on an object assigns."""
    live_class_id: int | None
    filters: Mapping[int, compute.ObjectFilters]
    size_unit: str
    """The unit of the size filters."""
    correctable_names: list[str]
    """The sets of the active image that the correction tools apply to."""
    tool: Correction | None
    example_count: int
    region: RegionLayer | None
    region_layers: list[Shapes | Labels]
    """The layers that belong to the user."""
    colour_column: str | None


@dataclass(frozen=True)
class ProjectSnapshot:
    """The project file, and the strokes that have no open image."""

    path: Path | None
    is_unsaved: bool
    closed_images: list[TrainingImage]
    missing_entries: list[io.ProjectEntry]
    recoverable: list[UnsavedProject]


@dataclass(frozen=True)
class Snapshot:
    """Everything that the widgets display. Layers, training images and tasks are handles, not copies."""

    images: list[ImageLayers]
    pixel_counts_by_image: dict[ImageLayers, dict[int, int]]
    """The number of labelled pixels by class id, for each open image that has strokes."""
    active_layers: ImageLayers
    active_image: LayerImage | None
    """The image of `active_layers`, or None until its axes are known."""
    default_layers: ImageLayers
    strokes_layer: Labels | None
    candidate_layers: list[Labels]
    """The layers that could be `strokes_layer`."""
    class_table: compute.ClassTable
    pixel_counts: Counter[int]
    active_class_id: int | None
    settings: TrainingSettings
    is_live: bool
    map_kinds: frozenset[ResultKind]
    hidden_class_ids: frozenset[int]
    overlay_mode: OverlayMode
    operator: compute.Operator | None
    is_outdated: bool
    is_training: bool
    is_partly_segmented: bool
    has_window: bool
    accuracy: compute.Evaluation | None
    point_test: PointTest | None
    inspected_pixel: Index | None
    explanation: compute.Explanation | None
    segmentations: list[SegmentationSnapshot]
    objects: ObjectsSnapshot
    project: ProjectSnapshot
    tasks: list[Task]
    message: str
    error: Exception | None
    control_id: int | None
    """The GUI control whose action caused `message`."""


def create_snapshot(components: Components) -> Snapshot:
    """Return the current state of `components`."""
    project = components.project
    active_image = project.active_image
    expected_origin = project.expected_origin
    candidate_layers = components.training_set.list_candidate_layers() if active_image else []
    return Snapshot(
        images=components.training_set.list_images(),
        pixel_counts_by_image={
            image.image.layers: image.annotation.strokes.pixel_counts
            for image in project.open_images
            if image.has_strokes
        },
        active_layers=project.active_layers,
        active_image=active_image.image if active_image else None,
        default_layers=components.navigation.get_default_layers(),
        strokes_layer=components.brush.layer,
        candidate_layers=[layer for layer in candidate_layers if layer is not components.corrections.layer],
        class_table=project.class_table,
        pixel_counts=project.count_annotated_pixels(),
        active_class_id=components.brush.class_id,
        settings=project.settings,
        is_live=components.trainer.is_live,
        map_kinds=components.preview.map_kinds,
        hidden_class_ids=components.display.hidden_class_ids,
        overlay_mode=components.display.overlay_mode,
        operator=project.operator,
        is_outdated=project.is_outdated,
        is_training=components.tasks.is_running(TaskKind.READ_STROKES, TaskKind.TRAIN),
        is_partly_segmented=_is_partly_segmented(project, expected_origin),
        has_window=components.window.is_drawn,
        accuracy=components.accuracy.evaluation,
        point_test=components.preview.point_test,
        inspected_pixel=components.explainer.pixel,
        explanation=components.explainer.explanation,
        segmentations=[
            _create_segmentation_snapshot(components, segmentation, expected_origin)
            for segmentation in project.results.list_results(ResultKind.SEGMENTATION)
        ],
        objects=_create_objects_snapshot(components, expected_origin),
        project=ProjectSnapshot(
            path=project.path,
            is_unsaved=project.is_unsaved,
            closed_images=[image for image in project.training_images if image.is_closed and image.has_annotations],
            missing_entries=list(project.missing_entries),
            recoverable=components.autosave.recoverable_projects,
        ),
        tasks=components.tasks.list_visible_tasks(),
        message=components.status.message,
        error=components.status.error,
        control_id=components.status.control_id,
    )


def _is_partly_segmented(project: ProjectModel, expected_origin: OperatorOrigin) -> bool:
    """Return whether the active image is large and has no complete, current segmentation."""
    if project.active_image is None:
        return False
    image = project.active_image.image
    request = ResultRequest(expected_origin, image)
    return image.is_large and not project.results.is_computed(ResultKind.SEGMENTATION, request, image.grid.full_box)


def _create_segmentation_snapshot(
    components: Components, segmentation: Result, expected_origin: OperatorOrigin
) -> SegmentationSnapshot:
    results = components.project.results
    image = segmentation.request.image
    return SegmentationSnapshot(
        layer=components.result_layers.get_layer(segmentation),
        image_layers=image.layers,
        class_table=segmentation.class_table,
        is_outdated=results.is_outdated(segmentation, expected_origin),
    )


def _create_set_snapshot(components: Components, objects: Result, expected_origin: OperatorOrigin) -> ObjectSetSnapshot:
    image = objects.request.image
    table = None
    if not components.project.results.is_outdated(objects, expected_origin):
        table = components.measurements.get_current_table(objects)
    return ObjectSetSnapshot(
        name=objects.key.name or DEFAULT_OBJECT_SET,
        image_layer=image.layer,
        objects_layer=components.result_layers.get_layer(objects),
        kind_table=table.kind_table if table else compute.ClassTable(),
        table=table.columns if table else None,
        frame_count=image.image.size("T"),
        time_step=image.image.time_step,
    )


def _create_objects_snapshot(components: Components, expected_origin: OperatorOrigin) -> ObjectsSnapshot:
    project = components.project
    active_image = project.active_image
    correctable_names = []
    if active_image is not None and active_image.has_strokes:
        results = project.results.list_results(*OBJECT_KINDS, image_layer=active_image.image.layer)
        object_sets = [result.data.object_set for result in results if not result.is_user_owned]
        correctable_names = [item.name for item in object_sets if item is not None and item.class_id is not None]
    examples = [image.annotation.examples for image in project.open_images if image.has_strokes]
    plugin_layers = [components.corrections.layer, *map(components.annotation_layers.get_layer, project.open_images)]
    return ObjectsSnapshot(
        sets=[
            _create_set_snapshot(components, result, expected_origin)
            for result in project.results.list_results(ResultKind.OBJECTS)
        ],
        analysis=project.object_settings.analysis,
        is_analysis_live=project.is_analysis_live,
        kinds=project.object_settings.kinds,
        kind_id=components.kind_labeller.kind_id,
        live_class_id=project.live_object_sets.get(DEFAULT_OBJECT_SET),
        filters=project.object_settings.filters,
        size_unit=_get_size_unit(project),
        correctable_names=correctable_names,
        tool=components.corrections.tool,
        example_count=sum(len(objects.pixel_counts) for objects in examples if objects is not None),
        region=project.region,
        region_layers=[
            layer
            for layer in components.viewer.layers
            if isinstance(layer, Shapes | Labels)
            and layer not in plugin_layers
            and not components.result_layers.is_managed(layer)
        ],
        colour_column=components.object_features.colour_column,
    )


def _get_size_unit(project: ProjectModel) -> str:
    """Return the unit of the size filters on the segmented images. Beside a 2D image, a Z stack gives "µm² or µm³"."""
    operator = project.operator
    if operator is None:
        return PIXEL_UNIT
    images = [
        project.results.get_current_image(result) for result in project.results.list_results(ResultKind.SEGMENTATION)
    ]
    if project.active_image is not None:
        images.append(project.active_image.image)
    units = {operator.get_filter_unit(image.image).name for image in images}
    if not units:
        return "µm² or µm³" if operator.has_pixel_size else PIXEL_UNIT
    return " or ".join(sorted(units))
