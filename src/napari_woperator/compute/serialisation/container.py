"""The .wop container: a zip archive of one JSON description and several .npy arrays. It contains no executable code."""

import io
import json
import math
import os
import zipfile
from functools import lru_cache
from typing import Any

import numpy as np

from ..errors import InputError
from .atomic_write import write_atomically
from .migrations import migrate_version_1

FORMAT_NAME = "napari-woperator"
FORMAT_VERSION = 4
DESCRIPTION_NAME = "operator.json"
MAX_TOTAL_BYTES = 2**30
MAX_DESCRIPTION_BYTES = 2**24
_HEADER_START = np.lib.format.MAGIC_LEN + 2
"""In a .npy file of version 1.0, the header follows the magic string and its own 16-bit length."""


def write_container(path: str | os.PathLike[str], description: dict[str, Any], arrays: dict[str, np.ndarray]) -> None:
    """Write `description` and `arrays` to `path` atomically. Equal contents give identical files."""
    text = json.dumps({"format": FORMAT_NAME, "version": FORMAT_VERSION, **description}, ensure_ascii=False, indent=1)
    with write_atomically(path) as temporary_path, zipfile.ZipFile(temporary_path, "w") as archive:
        archive.writestr(_create_member_info(DESCRIPTION_NAME), text)
        for name, array in arrays.items():
            with archive.open(_create_member_info(f"{name}.npy"), "w") as member:
                np.save(member, array, allow_pickle=False)


def read_container(file: io.BufferedIOBase) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """Return the description, migrated to the current format version, and the arrays of a container.

    No more memory is allocated than the members actually contain. Their meaning is validated by `OperatorRecord`.
    """
    with zipfile.ZipFile(file) as archive:
        if DESCRIPTION_NAME not in archive.namelist():
            raise InputError(f"it contains no {DESCRIPTION_NAME}")
        description = json.loads(_read_member(archive, DESCRIPTION_NAME, MAX_DESCRIPTION_BYTES))
        if not isinstance(description, dict) or description.pop("format", None) != FORMAT_NAME:
            raise InputError("it was written by another program")
        version = description.pop("version", None)
        if version not in range(1, FORMAT_VERSION + 1):
            raise InputError(
                f"it has format version {version}, and this release reads up to {FORMAT_VERSION}: update the plugin"
            )
        total_bytes = sum(member.file_size for member in archive.infolist())
        if total_bytes > MAX_TOTAL_BYTES:
            raise InputError(f"its uncompressed size is {total_bytes} bytes; the limit is {MAX_TOTAL_BYTES}")
        if version == 1:
            description = migrate_version_1(description)
        arrays = {
            name.removesuffix(".npy"): _parse_array(_read_member(archive, name, MAX_TOTAL_BYTES))
            for name in archive.namelist()
            if name.endswith(".npy")
        }
    return description, arrays


def _create_member_info(name: str) -> zipfile.ZipInfo:
    member = zipfile.ZipInfo(name)  # the default timestamp is constant, which makes files reproducible
    member.compress_type = zipfile.ZIP_DEFLATED
    member.external_attr = 0o644 << 16
    return member


def _read_member(archive: zipfile.ZipFile, name: str, max_bytes: int) -> bytes:
    member = archive.getinfo(name)
    if member.file_size > max_bytes:
        raise InputError(f"{name} has {member.file_size} bytes; the limit is {max_bytes}")
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise InputError(f"{name} has the unsupported compression type {member.compress_type}")
    with archive.open(member) as stream:
        return stream.read(member.file_size)


def _parse_array(data: bytes) -> np.ndarray:
    """Parse a numeric .npy array. Unlike `np.load`, check the header against the size of `data` before allocating."""
    data_offset = _HEADER_START + int.from_bytes(data[np.lib.format.MAGIC_LEN : _HEADER_START], "little")
    shape, is_fortran_order, dtype = _parse_array_header(data[:data_offset])
    if is_fortran_order or dtype.kind not in "buif" or math.prod(shape) * dtype.itemsize != len(data) - data_offset:
        raise InputError(f"an array header declares {dtype} of shape {shape}, which is unsupported or not its data")
    array = np.frombuffer(data, dtype, offset=data_offset).reshape(shape)
    return array.astype(dtype.newbyteorder("="), copy=False)


@lru_cache(maxsize=256)
def _parse_array_header(header: bytes) -> tuple[tuple[int, ...], bool, np.dtype]:
    """Return the shape, the Fortran order flag and the dtype. NumPy compiles `header` as Python, which is slow."""
    stream = io.BytesIO(header)
    np.lib.format.read_magic(stream)
    return np.lib.format.read_array_header_1_0(stream)
