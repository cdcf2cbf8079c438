"""Reading MRC: electron micrographs, tomograms and maps."""

import math
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
from mrcfile.dtypes import HEADER_DTYPE
from mrcfile.utils import data_dtype_from_header, data_shape_from_header

from ...compute.data import AxisCalibration, Calibration
from .arrays import MemoryMappedArray
from .raw_image import RawImage
from .scene_splitting import split_scenes

_SERIES_SUFFIXES = (".mrcs", ".st")
"""Files of separate exposures, not slices of a volume. The header's flag for this is often wrong in tomograms."""
_IMOD_SIGNATURE = 1146047817
_IMOD_SIGNATURE_OFFSET = 152
_IMOD_SIGNED_BYTES_FLAG = 1
_MRC2014_VERSION = 20140


@contextmanager
def open_scenes(path: Path, scene: str) -> Iterator[list[RawImage]]:
    """Yield the only scene of `path`."""
    header = _read_header(path)
    shape = tuple(data_shape_from_header(header))
    dtype = np.dtype(np.uint8) if _has_unsigned_bytes(header) else data_dtype_from_header(header)
    data = MemoryMappedArray(path, dtype, header.nbytes + int(header.nsymbt), shape)
    is_series = path.suffix.lower() in _SERIES_SUFFIXES and len(shape) == 3
    file_axes = "TYX" if is_series else "TZYX"[-len(shape) :]
    yield split_scenes(RawImage(data, "", _read_calibration(header)), file_axes)


def _read_header(path: Path) -> np.recarray:
    """Return the header in the byte order in which it describes an array that fits in the file.

    Amira, SerialEM and older IMOD omit the map id or the machine stamp, which `mrcfile.open` requires.
    """
    with path.open("rb") as file:
        content = file.read(HEADER_DTYPE.itemsize)
    for byte_order in "<>":
        with suppress(ValueError):  # an unknown mode, or a short header
            header = np.frombuffer(content, HEADER_DTYPE.newbyteorder(byte_order)).reshape(()).view(np.recarray)
            sizes = [int(header.nx), int(header.ny), int(header.nz)]
            data_size = math.prod(sizes) * data_dtype_from_header(header).itemsize
            if min(sizes) > 0 and 0 <= int(header.nsymbt) <= path.stat().st_size - len(content) - data_size:
                return header
    raise ValueError("the MRC header has an unsupported mode, or describes more data than the file contains")


def _has_unsigned_bytes(header: np.recarray) -> bool:
    """Mode 0 is signed in MRC2014. IMOD marks the sign with a flag, and older programs wrote unsigned bytes."""
    if header.mode != 0:
        return False
    signature, flags = np.frombuffer(header.tobytes(), header.mode.dtype, 2, _IMOD_SIGNATURE_OFFSET)
    if signature == _IMOD_SIGNATURE:
        return not flags & _IMOD_SIGNED_BYTES_FLAG
    return bool(header.dmin >= 0 and (header.dmax > 127 or header.nversion < _MRC2014_VERSION))


def _read_calibration(header: np.recarray) -> Calibration:
    sample_counts = {"x": int(header.mx), "y": int(header.my), "z": int(header.mz)}
    sizes = {
        name: float(header.cella[name] / np.float32(count)) if count else 0.0 for name, count in sample_counts.items()
    }
    if set(sizes.values()) <= {0.0, 1.0}:  # programs write 1 Å when the voxel size is unknown
        return {}
    has_origin = bytes(header.map).startswith(b"MAP")  # older headers use these bytes for other fields
    calibration = {}
    # Columns, rows and sections may lie along any of the map's x, y and z.
    map_axes = (header.mapc, header.mapr, header.maps)
    first_indices = (header.nxstart, header.nystart, header.nzstart)
    for axis, map_axis, first_index in zip("XYZ", map_axes, first_indices, strict=True):
        name = "xyz"[map_axis - 1] if 1 <= map_axis <= 3 else axis.lower()
        origin = float(header.origin[name]) if has_origin else 0.0
        calibration[axis] = AxisCalibration(sizes[name], "angstrom", origin or sizes[name] * int(first_index))
    return calibration
