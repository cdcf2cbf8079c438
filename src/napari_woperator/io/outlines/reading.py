"""Reading a file of outlines in any supported format."""

import gzip
import os
import zipfile
from pathlib import Path, PurePosixPath

from ...compute import InputError
from ..formats.raw_image import translate_decoder_errors
from .geojson import parse_geojson
from .imagej.reader import parse_roi
from .outline import Outline
from .suffixes import READABLE_SUFFIXES, is_outline_entry, is_outline_file


def read_outlines(path: str | os.PathLike[str]) -> list[Outline]:
    """Read a GeoJSON file (plain or gzip), an ImageJ ROI, or a zip archive of either.

    Parameters
    ----------
    path : path-like
        Its suffix selects the format.

    Returns
    -------
    list of Outline
        In file order.

    Raises
    ------
    InputError
        If the file is missing, damaged or of another format.
    """
    file = Path(path)
    with translate_decoder_errors(file):
        if not is_outline_file(file):
            raise InputError(f"the name of an outline file must end in {', '.join(READABLE_SUFFIXES)}.")
        if not file.is_file():
            raise InputError("it does not exist.")
        if file.suffix.lower() == ".zip":
            return _read_archive(file)
        return _parse_outlines(file.read_bytes(), PurePosixPath(file.name))


def _read_archive(path: Path) -> list[Outline]:
    outlines = []
    with zipfile.ZipFile(path) as archive:
        entries = [entry for entry in archive.infolist() if is_outline_entry(entry.filename)]
        if archive.infolist() and not entries:
            raise InputError("it contains no ImageJ ROIs (.roi files) and no GeoJSON (.geojson files).")
        for entry in entries:
            with translate_decoder_errors(f"its entry {entry.filename}"):
                outlines += _parse_outlines(archive.read(entry), PurePosixPath(entry.filename))
    return outlines


def _parse_outlines(content: bytes, name: PurePosixPath) -> list[Outline]:
    """Parse `content` in the format that the suffix of `name` indicates."""
    suffix = name.suffix.lower()
    if suffix == ".roi":
        return parse_roi(content, name.stem)
    return parse_geojson(gzip.decompress(content) if suffix == ".gz" else content)
