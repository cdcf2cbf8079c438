"""Creating the model, views, controllers and commands of one viewer, and connecting them."""

from __future__ import annotations

from napari.components import ViewerModel

from .analysis.classification import FeatureCache, ObjectKindTables
from .analysis.editing import AnalysisEditor
from .analysis.extraction import AnalysisSets
from .analysis.importing import ObjectImporter
from .analysis.labelling import KindLabeller
from .commands.confidence import ConfidenceSearch
from .commands.exports import Exports
from .commands.image_files import ImageFiles
from .commands.object_finding import ObjectFinder
from .commands.operator_files import OperatorFiles
from .commands.project_files import ProjectFiles
from .commands.saving import FileWriter
from .commands.segmentation import Segmenter
from .commands.uncertainty import UncertaintySearch
from .controllers.auto_selection import AutoSelection
from .controllers.autosave import Autosave
from .controllers.command_queue import CommandQueue
from .controllers.corrections import Corrections
from .controllers.inspection import Explainer
from .controllers.measurements import Measurements
from .controllers.navigation import Navigation
from .controllers.object_sets import ObjectSets
from .controllers.painting import Brush
from .controllers.preview import Preview
from .controllers.project_lifecycle import ProjectLifecycle
from .controllers.training import AccuracyEstimator, Trainer
from .controllers.training_set import TrainingSet
from .controllers.window_overlay import WindowOverlay
from .layers.events import ViewerEvents
from .layers.image_registry import ImageRegistry
from .model.project import ProjectModel
from .model.status import Status
from .scheduling.derived_result import DependencyGraph
from .scheduling.task_runner import TaskRunner
from .tracking.editor import TrackEditor
from .tracking.exports import TrackExports
from .tracking.layers import TrackLayers
from .tracking.tracker import Tracker
from .update_loop import UpdateLoop
from .validation.controller import Validation
from .views.annotation_layers import AnnotationLayers
from .views.class_display import ClassDisplay
from .views.object_features import ObjectFeatures
from .views.region_layer import RegionTracker
from .views.result_layers import ResultLayers


class Components:
    """The components of a `Session`, as attributes. Each is passed its dependencies, and none refers back to this."""

    def __init__(self, viewer: ViewerModel) -> None:
        # Components receive layer events in the order of their creation, so the image registry comes first.
        self.viewer = viewer
        self.tasks = TaskRunner()
        self.events = ViewerEvents(viewer)
        self.images = ImageRegistry(viewer, self.events)
        self.project = ProjectModel(self.images)
        self.status = Status(self.tasks, self.project.training_request)
        self._create_views()
        self._create_controllers()
        self._create_derived_results()
        self._create_commands()
        self._create_update_loop()

    def _create_views(self) -> None:
        self.result_layers = ResultLayers(self.viewer, self.events, self.images.open_layers, self.project)
        self.annotation_layers = AnnotationLayers(self.viewer, self.events, self.tasks, self.images, self.project)
        self.display = ClassDisplay(self.project, self.result_layers)
        self.object_features = ObjectFeatures(self.project, self.result_layers)
        self.region = RegionTracker(self.viewer, self.events, self.tasks, self.project)

    def _create_controllers(self) -> None:
        viewer = self.viewer
        project = self.project
        open_layers = self.images.open_layers
        annotation_layers = self.annotation_layers
        self._queue = CommandQueue(self.tasks, self.images, project, annotation_layers, self.region)
        self.training_set = TrainingSet(viewer, self.images, project, annotation_layers, self.result_layers)
        self.navigation = Navigation(
            viewer, self.events, open_layers, project, annotation_layers, self.result_layers, self.training_set
        )
        self.brush = Brush(viewer, project, annotation_layers, self.navigation)
        self.autosave = Autosave(self.tasks, project)
        self.lifecycle = ProjectLifecycle(self.tasks, open_layers, project, annotation_layers, self.autosave)
        self.auto_selection = AutoSelection(
            viewer, self.events, self.tasks, project, annotation_layers, self.lifecycle, self.navigation, self.brush
        )

    def _create_derived_results(self) -> None:
        viewer = self.viewer
        tasks = self.tasks
        project = self.project
        result_layers = self.result_layers
        self.trainer = Trainer(tasks, project)
        self.accuracy = AccuracyEstimator(tasks, project)
        self.preview = Preview(viewer, tasks, project, result_layers, self.brush, self.trainer)
        self.explainer = Explainer(tasks, project, self.navigation)
        self.window = WindowOverlay(viewer, self.events, tasks, project, result_layers, self.preview, self.explainer)
        self.object_sets = ObjectSets(viewer, tasks, project, result_layers, self.preview)
        self.measurements = Measurements(tasks, self.images, project, result_layers)
        self.analysis_sets = AnalysisSets(tasks, project, self.preview, self.object_sets)
        features = FeatureCache(tasks, project, self.measurements)
        self.validation = Validation(tasks, self._queue, self.status, self.images, project, self.training_set)
        self.tracker = Tracker(
            viewer, self.events, tasks, self.images, project, result_layers, self.navigation, self.measurements
        )
        self.track_layers = TrackLayers(self.images.open_layers, self.tracker)
        self.track_editor = TrackEditor(viewer, tasks, self.status, project, self.tracker, self.track_layers)
        self._derived_results = DependencyGraph(
            [
                self.trainer,
                self.accuracy,
                self.preview,
                self.explainer,
                self.window,
                self.object_sets,
                self.analysis_sets,
                self.measurements,
                features,
                ObjectKindTables(tasks, project, self.measurements, features),
                self.tracker,
                *self.validation.derived_results,
            ]
        )
        self.corrections = Corrections(
            viewer, self.events, tasks, project, self.annotation_layers, self.navigation, self.trainer, self.object_sets
        )

    def _create_commands(self) -> None:
        viewer = self.viewer
        tasks = self.tasks
        queue = self._queue
        status = self.status
        project = self.project
        writer = FileWriter(tasks, status, queue)
        self.image_files = ImageFiles(viewer, tasks, self.images, project, self.navigation, self.brush)
        self.operator_files = OperatorFiles(tasks, queue, writer, status, project, self.trainer)
        self.exports = Exports(
            writer, project, self.result_layers, self.object_sets, self.measurements, self.validation
        )
        self.track_exports = TrackExports(writer, self.tracker)
        self.segmenter = Segmenter(tasks, queue, status, self.images, project, self.result_layers, self.navigation)
        self.confidence = ConfidenceSearch(
            viewer, tasks, queue, status, self.images, project, self.training_set, self.brush
        )
        self.uncertainty = UncertaintySearch(viewer, tasks, queue, status, project, self.navigation)
        self.object_finder = ObjectFinder(
            viewer,
            tasks,
            queue,
            status,
            project,
            self.result_layers,
            self.object_sets,
            self.analysis_sets,
            self.measurements,
        )
        self.analysis_editor = AnalysisEditor(project)
        self.object_importer = ObjectImporter(viewer, tasks, queue, project, self.navigation, self.object_sets)
        self.kind_labeller = KindLabeller(
            viewer, tasks, project, self.annotation_layers, self.result_layers, self.object_finder
        )
        self.project_files = ProjectFiles(
            tasks,
            queue,
            writer,
            self.images,
            project,
            self.annotation_layers,
            self.training_set,
            self.navigation,
            self.brush,
            self.autosave,
            self.lifecycle,
        )

    def _create_update_loop(self) -> None:
        self._update_loop = UpdateLoop(
            self.events,
            self.tasks,
            self.status,
            self.images,
            self.project,
            self._derived_results,
            self.annotation_layers,
            self.result_layers,
            self.display,
            self.navigation,
            self.preview,
            self.corrections,
            self.lifecycle,
        )
        self._update_loop.finished.connect(self.kind_labeller.update)
        self._update_loop.finished.connect(self.track_editor.update)
