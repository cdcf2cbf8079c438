"""Saving the tracks and their tables."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from napari_woperator import io

from ..commands.saving import FileWriter, PathLike
from .tracker import Tracker, TrackResult


@dataclass(frozen=True, eq=False)
class TrackExports:
    """The commands that write the current tracks. Available as `Session.track_exports`."""

    writer: FileWriter
    tracker: Tracker

    def save_track_table(self, path: PathLike, decimal_comma: bool = False) -> None:
        """Write a row for each track."""
        self._write(path, lambda result: io.write_table(path, result.track_table, decimal_comma=decimal_comma))

    def save_object_table(self, path: PathLike, decimal_comma: bool = False) -> None:
        """Write a row for each object, with its track and speed."""
        self._write(path, lambda result: io.write_table(path, result.object_table, decimal_comma=decimal_comma))

    def export_ctc(self, path: PathLike) -> None:
        """Write the directory `path` in the Cell Tracking Challenge's format."""
        self._write(path, lambda result: io.write_ctc(path, result.tracks, result.objects, result.request.image.image))

    def export_geff(self, path: PathLike) -> None:
        """Write the GEFF store `path`."""
        self._write(path, lambda result: io.write_geff(path, result.tracks, result.request.image.image))

    def _write(self, path: PathLike, write: Callable[[TrackResult], None]) -> None:
        self.tracker.detect_mask_edits()
        self.writer.write_when_current(path, lambda: partial(write, self.tracker.require_result()))
