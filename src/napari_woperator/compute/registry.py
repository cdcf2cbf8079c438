"""The registry of methods.

A new method needs a settings class in `settings.Method`, a `Model`, a fit function, and an entry in `METHOD_SPECS`.
Models and fit functions are imported on first use: the command line reads this module for `--help`, and prediction must
not import training code.
"""

from __future__ import annotations

import pkgutil
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from .serialisation import schema
from .serialisation.keys import Record
from .settings import Method, Multiscale, SingleWindow, TwoLevel

if TYPE_CHECKING:
    from .dataset.training_samples import TrainingSamples
    from .models.base import Model


@dataclass(frozen=True)
class MethodSpec:
    """Everything that training, prediction and serialisation need to know about one method.

    Attributes
    ----------
    settings_class : type
        Its `name` field identifies the method.
    model_path, fit_path : str
        The `Model` subclass and the fit function, as "module:name" relative to the package `models`.
    array_schema : Record
        The stored names of the model's arrays.
    precompiles_kernels : bool
        Whether the method uses the kernels that `precompile_kernels` compiles.
    """

    settings_class: type[Method]
    model_path: str
    fit_path: str
    array_schema: Record
    precompiles_kernels: bool = False

    def load_model_class(self) -> type[Model]:
        """Import and return the method's `Model` subclass."""
        return pkgutil.resolve_name(f"{__package__}.models.{self.model_path}")

    def load_fit_function(self) -> Callable[[TrainingSamples, Method], Model]:
        """Import and return the function that fits a model to training samples, given the method's settings."""
        return pkgutil.resolve_name(f"{__package__}.models.{self.fit_path}")


METHOD_SPECS = {
    "multiscale": MethodSpec(
        settings_class=Multiscale,
        model_path="multiscale.model:MultiscaleModel",
        fit_path="multiscale.fit.pipeline:fit_multiscale",
        array_schema=schema.MULTISCALE_ARRAYS,
        precompiles_kernels=True,
    ),
    "single-window": MethodSpec(
        settings_class=SingleWindow,
        model_path="classic.single_window:SingleWindowModel",
        fit_path="classic.fit.single_window:fit_single_window",
        array_schema=schema.SINGLE_WINDOW_ARRAYS,
    ),
    "two-level": MethodSpec(
        settings_class=TwoLevel,
        model_path="classic.two_level:TwoLevelModel",
        fit_path="classic.fit.two_level:fit_two_level",
        array_schema=schema.TWO_LEVEL_ARRAYS,
    ),
}

METHODS: dict[str, type[Method]] = {name: spec.settings_class for name, spec in METHOD_SPECS.items()}
"""The settings class of each method, by name."""
