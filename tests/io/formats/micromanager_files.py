"""Synthetic Micro-Manager stacks."""

import json
import struct


def save_micromanager(directory, frames_by_position, planned_frame_count):
    """Write a file for each position, with the listed frames. Frame t has the value t + 1 and the time t² seconds.

    The first file has the OME-XML, in which pixels are 0.25 µm; the others point to it.
    """
    position_count = len(frames_by_position)
    paths = [directory / f"a_MMStack_Pos{position}.ome.tif" for position in range(position_count)]
    summary = {"MicroManagerVersion": "2.0", "Prefix": "a", "Frames": planned_frame_count, "Positions": position_count}
    summary["StagePositions"] = [{"Label": f"Pos{position}"} for position in range(position_count)]
    images = ""
    for frames in frames_by_position:
        planes = "".join(f'<Plane TheT="{t}" DeltaT="{1000 * t**2}" DeltaTUnit="ms"/>' for t in frames)
        images += f'<Image><Pixels PhysicalSizeX="0.25" PhysicalSizeY="0.25"><TiffData/>{planes}</Pixels></Image>'
    for position, (path, frames) in enumerate(zip(paths, frames_by_position, strict=True)):
        xml = f'<BinaryOnly MetadataFile="{paths[0].name}"/>' if position else images
        _write_micromanager_file(path, position, frames, json.dumps(summary).encode(), f"<OME>{xml}</OME>".encode())
    return paths


def _write_micromanager_file(path, position, frames, summary, xml):
    """Every IFD but the first has 13 entries and is followed by its 8 × 8 pixels, as readers of the format assume."""
    content = bytearray(40) + summary

    def append_block(payload):
        content.extend(bytes(len(content) % 2) + payload)
        return len(content) - len(payload)

    descriptions = [(270, 2, len(text) + 1, append_block(text + b"\0")) for text in (xml, b"ImageJ=1.53\nunit=um\n")]
    resolution_offset = append_block(struct.pack("<II", 40_000, 1))
    pointer_offset = 4
    index_map = struct.pack("<II", 3453623, len(frames))
    for frame in frames:
        metadata = json.dumps({"ElapsedTime-ms": 1000 * frame**2}).encode() + b"\0"
        entries = [(51123, 2, len(metadata), append_block(metadata)), *(descriptions if frame == frames[0] else ())]
        entries += [(tag, 5, 1, resolution_offset) for tag in (282, 283)]
        ifd_offset = append_block(b"")
        pixel_offset = ifd_offset + 6 + 12 * (len(entries) + 10)
        values = {256: 8, 257: 8, 258: 8, 259: 1, 262: 1, 273: pixel_offset, 277: 1, 278: 8, 279: 64, 296: 3}
        entries += [(tag, 4, 1, value) for tag, value in values.items()]
        packed_entries = b"".join(struct.pack("<HHII", *entry) for entry in sorted(entries, key=lambda entry: entry[0]))
        append_block(struct.pack("<H", len(entries)) + packed_entries + bytes(4) + bytes([frame + 1] * 64))
        struct.pack_into("<I", content, pointer_offset, ifd_offset)
        pointer_offset = pixel_offset - 4
        index_map += struct.pack("<5I", 0, 0, frame, position, ifd_offset)
    header = [54773648, append_block(index_map)]
    for header_code, block_code in ((483765892, 347834724), (99384722, 84720485)):  # display settings, comments
        header += [header_code, append_block(struct.pack("<II2s", block_code, 2, b"{}"))]
    struct.pack_into("<8I", content, 8, *header, 2355492, len(summary))
    content[:4] = b"II*\0"
    path.write_bytes(content + bytes(256))
