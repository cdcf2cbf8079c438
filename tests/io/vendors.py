"""Synthetic microscope files, written with the vendors' libraries or, where the layout is simple, directly.

Each `save_*` function returns its first argument. Unless stated otherwise, arrays are TZCYX with two channels, the
voxel size is (2, 0.5, 0.25) µm and the frame interval 30 s.
"""

import json
import struct

import numpy as np
import pytest
import tifffile
import zarr

CHANNEL_NAMES = ("DAPI", "GFP")
NGFF_YX_AXES = [{"name": name, "type": "space", "unit": "micrometer"} for name in "yx"]

_OME_NAMESPACE = "http://www.openmicroscopy.org/Schemas/OME/2016-06"


def save_czi(path, *scenes, names=CHANNEL_NAMES):
    """Write each scene as a mosaic of two overlapping tiles, without a frame interval."""
    with pytest.importorskip("pylibCZIrw.czi").create_czi(str(path), exist_ok=True) as file:
        for scene_index, data in enumerate(scenes):
            middle = data.shape[-1] // 2
            for t, z, c in np.ndindex(data.shape[:3]):
                for left, right in ((0, middle + 4), (middle, None)):
                    tile = np.ascontiguousarray(data[t, z, c, :, left:right, np.newaxis])
                    file.write(tile, (1000 * scene_index + left - 40, 20), {"T": t, "Z": z, "C": c}, scene=scene_index)
        file.write_metadata(channel_names=dict(enumerate(names)), scale_x=0.25e-6, scale_y=0.5e-6, scale_z=2e-6)
    return path


def save_lif(path, *scenes):
    """Write each scene as a series of uint16."""
    pytest.importorskip("liffile")  # to read it back
    elements = []
    blocks = []
    for index, scene in enumerate(scenes):
        data = np.ascontiguousarray(scene, "<u2")
        elements.append(
            f'<Element Name="Series/{index}"><Data><Image>{_format_lif_description(data)}</Image></Data>'
            f'<Memory Size="{data.nbytes}" MemoryBlockID="Block{index}"/></Element>'
        )
        block_id = f"Block{index}".encode("utf-16-le")
        header = struct.pack("<IIBQBI", 0x70, 14 + len(block_id), 0x2A, data.nbytes, 0x2A, len(block_id) // 2)
        blocks += [header, block_id, data.tobytes()]
    project = f'<Element Name="project"><Children>{"".join(elements)}</Children></Element>'
    xml = f'<LMSDataContainerHeader Version="2">{project}</LMSDataContainerHeader>'
    path.write_bytes(pack_lif_header(xml) + b"".join(blocks))
    return path


def pack_lif_header(xml):
    """Return the first block of a LIF file, which contains the text `xml`."""
    encoded_xml = xml.encode("utf-16-le")
    return struct.pack("<IIBI", 0x70, len(encoded_xml) + 5, 0x2A, len(encoded_xml) // 2) + encoded_xml


def _format_lif_description(data):
    sizes = dict(zip("TZCYX", data.shape, strict=True))
    strides = dict(zip("TZCYX", data.strides, strict=True))
    channels = "".join(
        f'<ChannelDescription DataType="0" ChannelTag="0" Resolution="16" Min="0" Max="65535" BitInc="0" '
        'NameOfMeasuredQuantity="" Unit="" LUTName="Gray" IsLUTInverted="0" '
        f'BytesInc="{index * strides["C"]}"><ChannelProperty><Key>DyeName</Key><Value>Leica/{name}</Value>'
        "</ChannelProperty></ChannelDescription>"
        for index, name in enumerate(CHANNEL_NAMES)
    )
    dimensions = "".join(
        f'<DimensionDescription DimID="{dimension_id}" NumberOfElements="{sizes[axis]}" Origin="0" Unit="" '
        f'Length="{step * (sizes[axis] - 1)}" BitInc="0" BytesInc="{strides[axis]}"/>'
        for dimension_id, axis, step in ((1, "X", 0.25e-6), (2, "Y", 0.5e-6), (3, "Z", -2e-6), (4, "T", 30))
    )
    return f"<ImageDescription><Channels>{channels}</Channels><Dimensions>{dimensions}</Dimensions></ImageDescription>"


def save_oif(path, data):
    """Write the settings file `path`, and a directory beside it with a TIFF file for each plane."""
    pytest.importorskip("oiffile")  # to read it back
    plane_directory = path.with_name(path.name + ".files")
    plane_directory.mkdir()
    for t, z, c in np.ndindex(data.shape[:3]):
        tifffile.imwrite(plane_directory / f"s_C{c + 1:03}Z{z + 1:03}T{t + 1:03}.tif", data[t, z, c])
    sections = {
        "ProfileSaveInfo": {"Name": '"a"', "Version": '"2.0"'},
        "Reference Image Parameter": {
            "WidthConvertValue": 0.25,
            "WidthUnit": '"um"',
            "HeightConvertValue": 0.5,
            "HeightUnit": '"um"',
        },
    }
    for index, name in enumerate(CHANNEL_NAMES):
        sections[f"Channel {index + 1} Parameters"] = {"CH Name": f'"{name}"'}
    for axis_id, axis, step, unit in ((3, "Z", 2000, "nm"), (4, "T", 30_000, "ms")):
        size = data.shape["TZCYX".index(axis)]
        sections[f"Axis {axis_id} Parameters Common"] = {
            "AxisCode": f'"{axis}"',
            "UnitName": f'"{unit}"',
            "StartPosition": 0.0,
            "EndPosition": float(step * (size - 1)),
            "MaxSize": size,
        }
    lines = []
    for section_name, settings in sections.items():
        lines.append(f"[{section_name}]")
        lines += [f"{key}={value}" for key, value in settings.items()]
    path.write_bytes("\r\n".join(lines).encode("utf-16"))
    return path


def save_ome_tiff(path, *scenes, names=CHANNEL_NAMES):
    """Write each scene as a series of one file."""
    calibration = {"PhysicalSizeZ": 2, "PhysicalSizeY": 0.5, "PhysicalSizeX": 0.25, "TimeIncrement": 30}
    with tifffile.TiffWriter(path, ome=True) as file:
        for data in scenes:
            metadata = {"axes": "TZCYX", "Channel": {"Name": list(names)}, **calibration}
            file.write(data, photometric="minisblack", metadata=metadata)
    return path


def save_mrc(path, data):
    """Write YX or ZYX `data` with its origin at Y = 2 µm and X = 1 µm."""
    with pytest.importorskip("mrcfile").new(path, data) as file:
        file.voxel_size = (2500, 5000, 20_000)
        file.header.origin = (1e4, 2e4, 0)
    return path


def save_ilastik_hdf5(path, data, keys):
    """Write uncalibrated `data` with an axis tag for each of `keys`, and a second dataset without tags."""
    with pytest.importorskip("h5py").File(path, "w") as file:
        file["table"] = np.zeros((50, 50))
        file["volume/data"] = data
        file["volume/data"].attrs["axistags"] = json.dumps({"axes": [{"key": key} for key in keys]})
    return path


def save_zarr_store(path, data, axes=NGFF_YX_AXES, transforms=None, **multiscale_fields):
    """Write an OME-Zarr 0.4 image with one level, whose `transforms` default to a scale of 0.5."""
    group = zarr.open_group(path, mode="w", zarr_format=2)
    group.create_array("0", data=data)
    transforms = transforms or [{"type": "scale", "scale": [0.5] * data.ndim}]
    datasets = [{"path": "0", "coordinateTransformations": transforms}]
    group.attrs["multiscales"] = [{"version": "0.4", "axes": axes, "datasets": datasets, **multiscale_fields}]
    return path


def save_plate(path, fields_by_well):
    """Write a 2 × 2 OME-Zarr plate. `fields_by_well` maps a well such as "A/1" to a list of YX arrays."""
    wells = []
    for well in fields_by_well:
        row, column = well.split("/")
        wells.append({"path": well, "rowIndex": "AB".index(row), "columnIndex": "12".index(column)})
    plate = {
        "version": "0.4",
        "rows": [{"name": row} for row in "AB"],
        "columns": [{"name": column} for column in "12"],
        "wells": wells,
    }
    root = zarr.create_group(path, zarr_format=2, attributes={"plate": plate})
    for well, fields in fields_by_well.items():
        images = [{"path": str(index)} for index in range(len(fields))]
        root.create_group(well, attributes={"well": {"images": images}})
        for index, field in enumerate(fields):
            save_zarr_store(path / well / str(index), field)
    return path


def save_ome_files(directory, stack, xml_location):
    """Write an OME-TIFF file for each slice of the uncalibrated ZYX `stack`.

    The OME-XML is in "each" file, in the last one as a "master" file, or in a "companion" file.
    """

    def format_uuid(index):
        return f"urn:uuid:00000000-0000-4000-8000-{index:012}"

    def format_xml(uuid, content):
        return f'<?xml version="1.0"?><OME xmlns="{_OME_NAMESPACE}" UUID="{uuid}">{content}</OME>'

    directory.mkdir(exist_ok=True)
    names = [f"stack-{z}.ome.tif" for z in range(len(stack))]
    planes = "".join(
        f'<TiffData FirstZ="{z}" IFD="0" PlaneCount="1"><UUID FileName="{name}">{format_uuid(z)}</UUID></TiffData>'
        for z, name in enumerate(names)
    )
    sizes = " ".join(f'Size{axis}="{size}"' for axis, size in zip("TCZYX", (1, 1, *stack.shape), strict=True))
    pixels = f'<Pixels ID="Pixels:0" DimensionOrder="XYZCT" Type="{stack.dtype}" {sizes}>{planes}</Pixels>'
    image = f'<Image ID="Image:0">{pixels}</Image>'
    master_name = names[-1]
    master_uuid = format_uuid(99)
    if xml_location == "companion":
        master_name = "stack.companion.ome"
        (directory / master_name).write_text(format_xml(master_uuid, image), "utf-8")
    reference = f'<BinaryOnly MetadataFile="{master_name}" UUID="{master_uuid}"/>'
    for z, name in enumerate(names):
        content = image if xml_location == "each" or name == master_name else reference
        tifffile.imwrite(directory / name, stack[z], description=format_xml(format_uuid(z), content), metadata=None)
    return directory


def save_czi_planes(path, indices, plane):
    """Write `plane` at each (scene, T, Z) of `indices`. A repeated index adds a mosaic tile."""
    with pytest.importorskip("pylibCZIrw.czi").create_czi(str(path), exist_ok=True) as file:
        for tile_index, (scene, frame, z) in enumerate(indices):
            left = 1000 * scene + plane.shape[1] * indices[:tile_index].count((scene, frame, z))
            file.write(plane[..., None], (left, 0), {"T": frame, "Z": z, "C": 0}, scene=scene)
    return path


def append_czi_timestamps(path, timestamps):
    """Add a TimeStamps attachment and an attachment directory to a CZI file."""

    def pack_segment(name, fixed_part, payload):
        size = 256 + len(payload)
        return struct.pack("<16sqq256s", name, size, size, fixed_part) + payload

    content = bytearray(path.read_bytes())
    entry = struct.pack("<2s10xq20x8s80s", b"A1", len(content), b"CZTIMS", b"TimeStamps")
    payload = struct.pack(f"<II{len(timestamps)}d", 8 + 8 * len(timestamps), len(timestamps), *timestamps)
    content += pack_segment(b"ZISRAWATTACH", struct.pack("<I12x", len(payload)) + entry, payload)
    struct.pack_into("<q", content, 104, len(content))
    path.write_bytes(content + pack_segment(b"ZISRAWATTDIR", struct.pack("<I", 1), entry))
    return path


def _encode_nd2_variant(name, value):
    """Encode one item of ND2's "lite variant" metadata: a type code, a UTF-16 name and the value."""
    encoded_name = bytes([len(name) + 1]) + f"{name}\0".encode("utf-16-le")
    match value:
        case bool():
            return b"\x01" + encoded_name + bytes([value])
        case int():
            return b"\x02" + encoded_name + struct.pack("<i", value)
        case float():
            return b"\x06" + encoded_name + struct.pack("<d", value)
        case str():
            return b"\x08" + encoded_name + f"{value}\0".encode("utf-16-le")
        case list():
            return _encode_nd2_variant(name, {f"i{index:010}": item for index, item in enumerate(value)})
    items = b"".join(_encode_nd2_variant(key, item) for key, item in value.items())
    size = 1 + len(encoded_name) + 12 + len(items)
    return b"\x0b" + encoded_name + struct.pack("<IQ", len(value), size) + items + bytes(8 * len(value))


def save_nd2(path, frames, milliseconds, frame_count=None, position_count=1, skipped=()):
    """Write `frames` (sequence, Y, X, component; uint8) of a run planned as `frame_count` × `position_count`."""
    pytest.importorskip("nd2")  # to read it back
    sequence_count, height, width, component_count = frames.shape
    attributes = {
        "uiWidth": width,
        "uiWidthBytes": width * component_count,
        "uiHeight": height,
        "uiComp": component_count,
        "uiBpcInMemory": 8,
        "uiBpcSignificant": 8,
        "uiSequenceCount": sequence_count,
        "eCompression": 2,
    }
    channel = {"sDescription": "Mono", "uiCompCount": component_count, "pFluorescentProbe": {"m_sName": ""}}
    image_metadata = {
        "bCalibrated": True,
        "dCalibration": 0.25,
        "sPicturePlanes": {"uiCount": 1, "sPlaneNew": {"a0": channel}},
    }
    time_loop = {"uiCount": frame_count or sequence_count, "dStart": 0.0, "dPeriod": 0.0, "dDuration": 0.0}
    experiment = {"eType": 1, "uLoopPars": time_loop}
    if position_count > 1:
        points = [{"dPosX": 50.0 * index, "dPosY": 0.0, "dPosName": f"P{index}"} for index in range(position_count)]
        experiment["ppNextLevelEx"] = [{"eType": 2, "uLoopPars": {"Points": points}}]
    chunks = {
        "ImageAttributesLV!": _encode_nd2_variant("SLxImageAttributes", attributes),
        "ImageMetadataLV!": _encode_nd2_variant("SLxExperiment", experiment),
        "ImageMetadataSeqLV|0!": _encode_nd2_variant("SLxPictureMetadata", image_metadata),
        "CustomData|AcqTimesCache!": struct.pack(f"<{sequence_count}d", *milliseconds),
    }
    for index in set(range(sequence_count)) - set(skipped):
        chunks[f"ImageDataSeq|{index}!"] = struct.pack("<d", milliseconds[index]) + frames[index].tobytes()

    with path.open("wb") as file:

        def write_chunk(name, name_size, payload):
            offset = file.tell()
            file.write(struct.pack(f"<IIQ{name_size}s", 0x0ABECEDA, name_size, len(payload), name.encode()) + payload)
            return name.encode() + struct.pack("<QQ", offset, len(payload))

        write_chunk("ND2 FILE SIGNATURE CHUNK NAME01!", 32, struct.pack("64s", b"Ver3.0"))
        chunk_map = b"".join(write_chunk(name, 4072, payload) for name, payload in chunks.items())
        trailer = struct.pack("<32sQ", b"ND2 CHUNK MAP SIGNATURE 0000001!", file.tell())
        write_chunk("ND2 FILEMAP SIGNATURE NAME 0001!", 32, chunk_map + trailer)
    return path
