"""Training the operator and estimating its accuracy."""

from __future__ import annotations

from napari_woperator.compute import Evaluation, Operator

from ..model.project import ProjectModel
from ..model.requests import OperatorFile, OperatorOrigin, TrainingRequest
from ..scheduling.derived_result import Computation, DerivedResult
from ..scheduling.task_runner import TaskKind, TaskRunner


class Trainer(DerivedResult[TrainingRequest, Operator]):
    """Derives `project.operator` from the annotations and settings.

    Attributes
    ----------
    is_live : bool
        Whether every change starts training. Otherwise only `start_training` does.
    """

    def __init__(self, tasks: TaskRunner, project: ProjectModel) -> None:
        super().__init__(tasks, TaskKind.TRAIN, "Training")
        self._project = project
        self.is_live = False

    def start_training(self) -> None:
        """Train on the annotations that the model has now."""
        self.start(self._project.training_request)

    def set_operator(self, operator: Operator, origin: OperatorOrigin) -> None:
        """Replace the operator, and cancel any training that would overwrite it."""
        self._project.set_operator(operator, origin)
        self._tasks.cancel_kinds(TaskKind.TRAIN)

    def get_keys(self) -> list[TrainingRequest]:
        return [self._project.training_request]

    def is_stored(self, key: TrainingRequest) -> bool:
        # An operator from a file, or one whose images have been closed, is current for any key.
        return self._project.operator is not None and not self._project.is_outdated

    def should_start(self, key: TrainingRequest) -> bool:
        origin = self._project.operator_origin
        handled_request = origin.request_at_load if isinstance(origin, OperatorFile) else origin
        return self.is_live and bool(key.annotations) and key != handled_request

    def create_computation(self, key: TrainingRequest) -> Computation[Operator]:
        return key.train

    def store_value(self, key: TrainingRequest, value: Operator) -> None:
        self.set_operator(value, key)


class AccuracyEstimator(DerivedResult[TrainingRequest, Evaluation]):
    """Estimates the accuracy on held-out strokes. It starts only on request."""

    def __init__(self, tasks: TaskRunner, project: ProjectModel) -> None:
        super().__init__(tasks, TaskKind.ACCURACY, "Estimating accuracy")
        self._project = project
        self._stored_request: TrainingRequest | None = None
        self._stored_evaluation: Evaluation | None = None

    @property
    def evaluation(self) -> Evaluation | None:
        """The estimate for the current annotations and settings, if there is one."""
        return self._stored_evaluation if self.is_stored(self._project.training_request) else None

    def start_estimate(self) -> None:
        """Estimate the accuracy for the annotations that the model has now."""
        self.start(self._project.training_request)

    def get_keys(self) -> list[TrainingRequest]:
        return [self._project.training_request]

    def is_stored(self, key: TrainingRequest) -> bool:
        return key == self._stored_request

    def should_start(self, key: TrainingRequest) -> bool:
        return False

    def create_computation(self, key: TrainingRequest) -> Computation[Evaluation]:
        return key.estimate_accuracy

    def store_value(self, key: TrainingRequest, value: Evaluation) -> None:
        self._stored_request = key
        self._stored_evaluation = value
