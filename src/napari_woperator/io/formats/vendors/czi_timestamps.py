"""The TimeStamps attachment of a CZI file, in which ZEN records frame times. pylibCZIrw reads no attachments."""

import struct
from pathlib import Path
from typing import Any

# Byte offsets and sizes from the ZISRAW specification. Every segment starts with a 32-byte header.
_DIRECTORY_POINTER_OFFSET = 104
_SEGMENT_HEADER_SIZE = 32
_PAYLOAD_OFFSET = _SEGMENT_HEADER_SIZE + 256
_DIRECTORY_ENTRY = struct.Struct("<12xq20x8s80x")  # file position and content type


def read_timestamps(path: Path) -> list[float]:
    """Return the time of each frame in seconds, or an empty list if the file has no readable attachment."""
    with path.open("rb") as file:

        def read_struct(position: int, layout: str) -> tuple[Any, ...]:
            file.seek(position)
            return struct.unpack(layout, file.read(min(struct.calcsize(layout), path.stat().st_size)))

        try:
            (directory,) = read_struct(_DIRECTORY_POINTER_OFFSET, "<q")
            (entry_count,) = read_struct(directory + _SEGMENT_HEADER_SIZE, "<I") if directory else (0,)
            for index in range(entry_count):
                entry_position = directory + _PAYLOAD_OFFSET + index * _DIRECTORY_ENTRY.size
                position, content_type = read_struct(entry_position, _DIRECTORY_ENTRY.format)
                if content_type.startswith(b"CZTIMS"):
                    (count,) = read_struct(position + _PAYLOAD_OFFSET, "<4xI")
                    return list(read_struct(position + _PAYLOAD_OFFSET + 8, f"<{count}d"))
        except (OSError, struct.error):  # a damaged attachment leaves the pixels readable
            pass
    return []
