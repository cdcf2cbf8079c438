"""The tracking settings that batches, projects and operators store."""

from pydantic import Field

from ..analysis.definition import Definition

DEFAULT_MAX_GAP = 2


class TrackingSettings(Definition):
    """How a batch tracks the objects of its movies.

    Parameters
    ----------
    objects : int or str, optional
        The id of the class, or the name of the object set, whose objects are tracked. By default, the first.
    max_gap, divisions
        See `track_objects`.
    subtract_drift : bool
        See `measure_tracks`.
    """

    objects: int | str | None = None
    max_gap: int = Field(default=DEFAULT_MAX_GAP, ge=0)
    divisions: bool = True
    subtract_drift: bool = False
