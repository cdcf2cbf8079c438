import io
import json
import os
import pickle
import signal
import subprocess
import sys
import tracemalloc
import zipfile
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest

from napari_woperator.compute import METHODS, OperatorFileError, load, train
from tests import scenes

RELEASED = Path(__file__).parents[1] / "released"
VERSION_1_OPERATOR = RELEASED / "version-1-multiscale.wop"


def read_members(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def encode_members(members):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        for name, data in members.items():
            archive.writestr(zipfile.ZipInfo(name), data)  # with a constant timestamp
    return stream.getvalue()


def write_members(path, members):
    path.write_bytes(encode_members(members))


def encode_array(array):
    stream = io.BytesIO()
    np.save(stream, array)
    return stream.getvalue()


def decode_array(data):
    return np.load(io.BytesIO(data))


@pytest.mark.parametrize("method_name", METHODS)
def test_version_1_operator_reproduces_stored_labels(method_name):
    """Users have files like these. Never regenerate them; add new ones for a new format version."""
    with np.load(RELEASED / "version-1.npz") as stored:
        operator = load(RELEASED / f"version-1-{method_name}.wop")
        np.testing.assert_array_equal(operator.predict(stored["image"]), stored[method_name])
    assert (operator.method.name, operator.names[7], operator.colours[300]) == (method_name, "grass", "#0090e0")
    assert (operator.spacing, operator.unit) == ((0.5, 0.5), "micrometer")


@pytest.mark.slow
def test_version_1_operator_reproduces_stored_labels_on_generic_cpu(cache):
    script = """
import sys, numpy
from napari_woperator.compute import load

stored = numpy.load(sys.argv[2])
numpy.testing.assert_array_equal(load(sys.argv[1]).predict(stored["image"]), stored["multiscale"])
"""
    command = [sys.executable, "-c", script, VERSION_1_OPERATOR, RELEASED / "version-1.npz"]
    kernel_directory = cache.mkdir("generic-cpu-kernels")  # persists, so that only changed kernels are compiled again
    environment = {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": "", "NUMBA_CACHE_DIR": str(kernel_directory)}
    assert subprocess.call(command, env=os.environ | environment) == 0


def test_save_and_load_round_trip(scene, operator, tmp_path):
    named = operator.with_legend({1: "=fond <b>é", 2: "cell", 9: "absent"}, {2: "#00ff7f"})
    named.save(tmp_path / "é 1.wop")
    loaded = load(tmp_path / "é 1.wop")
    assert (loaded.names, loaded.colours) == ({1: "=fond <b>é", 2: "cell"}, {2: "#00ff7f"})
    assert (loaded.digest, loaded.method, loaded.windows) == (named.digest, operator.method, operator.windows)
    np.testing.assert_array_equal(loaded.predict_proba(scene.image), operator.predict_proba(scene.image))


def test_feature_maps_are_identified_by_description_not_order(scene, tmp_path):
    path = tmp_path / "a.wop"
    operator = train(scene.image, scene.strokes)
    operator.save(path)
    members = read_members(path)
    description = json.loads(members["operator.json"])
    points = decode_array(members["points.npy"])
    feature_maps = description["model"]["planes"]
    feature_maps.reverse()
    feature_map_column = 1
    points[..., feature_map_column] = len(feature_maps) - 1 - points[..., feature_map_column]
    write_members(path, members | {"operator.json": json.dumps(description), "points.npy": encode_array(points)})
    assert load(path).digest == operator.digest

    feature_maps[0]["kind"] = "from the future"
    write_members(path, members | {"operator.json": json.dumps(description)})
    with pytest.raises(OperatorFileError, match=r"from the future.*update the plugin"):
        load(path)


@pytest.mark.slow
def test_prediction_imports_no_training_code_and_uses_no_random_numbers(scene, tmp_path):
    paths = [tmp_path / f"{name}.wop" for name in scenes.METHODS]
    for path, method in zip(paths, scenes.METHODS.values(), strict=True):
        train(scene.image, scene.strokes, method=method).save(path)
    script = """
import sys, numpy
from napari_woperator.compute import load

operators = [load(path) for path in sys.argv[1:]]
numpy.random.default_rng = numpy.random.RandomState = numpy.random.SeedSequence = None
for operator in operators:
    operator.predict(numpy.ones((40, 20, 20)), axes="TYX")
    operator.predict(numpy.eye(900))
print(*sys.modules)
"""
    modules = subprocess.check_output([sys.executable, "-c", script, *paths], text=True).split()
    module_names = {name.rpartition(".")[2] for name in modules if name.startswith("napari_woperator")}
    assert {"predictor", "normalised_image"} <= module_names
    assert not module_names & {"training", "dataset", "fit", "rng"}


def test_full_disk_preserves_existing_file(operator, tmp_path, monkeypatch):
    path = tmp_path / "a.wop"
    path.write_bytes(b"previous")

    def raise_disk_full(*args, **kwargs):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(np, "save", raise_disk_full)
    with pytest.raises(OSError, match="No space"):
        operator.save(path)
    assert [(file.name, file.read_bytes()) for file in tmp_path.iterdir()] == [("a.wop", b"previous")]


@pytest.mark.skipif(not hasattr(signal, "SIGKILL"), reason="needs SIGKILL")
def test_kill_during_save_preserves_existing_file(tmp_path):
    path = tmp_path / "a.wop"
    path.write_bytes(b"previous")
    script = """
import os, signal, sys, numpy
from napari_woperator.compute import load

numpy.save = lambda *args, **kwargs: os.kill(os.getpid(), signal.SIGKILL)
load(sys.argv[1]).save(sys.argv[2])
"""
    assert subprocess.call([sys.executable, "-c", script, VERSION_1_OPERATOR, path]) == -signal.SIGKILL
    assert path.read_bytes() == b"previous"
    assert list(tmp_path.glob("*.wop")) == [path]


class FailsWhenUnpickled:
    def __reduce__(self):
        return pytest.fail, ("code from the file was executed",)


def create_oversized_array_header():
    stream = io.BytesIO()
    np.lib.format.write_array_header_1_0(stream, {"descr": "|i1", "fortran_order": False, "shape": (2**40,)})
    return stream.getvalue()


def set_future_version(members):
    return members | {"operator.json": members["operator.json"].replace(b'"version": 1', b'"version": 5')}


def scale_points(members):
    return members | {"points.npy": encode_array(decode_array(members["points.npy"]) * 1000)}


@pytest.mark.parametrize(
    ("modify_members", "message"),
    [
        (lambda members: {"other.txt": b""}, "no operator.json"),
        (lambda members: members | {"operator.json": b"[]"}, "another program"),
        (set_future_version, "update"),
        (lambda members: members | {"tables.npy": create_oversized_array_header()}, "header declares int8"),
        (lambda members: members | {"tables.npy": encode_array([FailsWhenUnpickled()])}, "header declares object"),
        (scale_points, "points.*out of range"),
    ],
)
def test_load_error_names_file_and_cause(tmp_path, modify_members, message):
    write_members(tmp_path / "bad.wop", modify_members(read_members(VERSION_1_OPERATOR)))
    with pytest.raises(OperatorFileError, match=f"bad.wop.*{message}"):
        load(tmp_path / "bad.wop")


def test_load_rejects_pickle(tmp_path):
    (tmp_path / "a.wop").write_bytes(pickle.dumps(FailsWhenUnpickled()))
    with pytest.raises(OperatorFileError, match="not a zip"):
        load(tmp_path / "a.wop")


class OriginalFile(NamedTuple):
    data: bytes
    members: dict[str, bytes]


def corrupt_bytes(original, rng):
    """Return the bytes of the file, either truncated or with up to three of them overwritten."""
    data = bytearray(original.data)
    if rng.random() < 0.3:
        del data[rng.integers(len(data)) :]
    else:
        for index in rng.integers(len(data), size=rng.integers(1, 4)):
            data[index] = rng.integers(256)
    return bytes(data)


def corrupt_array(original, rng):
    """Return the bytes of the file, with another shape, dtype or element in one array."""
    members = original.members
    name = rng.choice([name for name in members if name.endswith(".npy")])
    array = decode_array(members[name])
    match rng.integers(6):
        case 0:
            array = np.atleast_1d(array)[..., : rng.integers(3)]
        case 1:
            array = np.atleast_1d(array)[rng.integers(2) : -1]
        case 2:
            array = np.ones_like(array, rng.choice(["u1", "i4", "i8", "f4", "f8", "?"]))
        case _ if array.size:
            extremes = [np.nan, np.inf, 1e30, 1e-30] if array.dtype.kind == "f" else [2**15, 2**31 - 1, -(2**31)]
            value = rng.choice([-1, 0, 1, 2, 17, 63, 127, 255, *extremes])
            array.flat[rng.integers(array.size)] = np.array(value).astype(array.dtype)
    return encode_members(members | {name: encode_array(array)})


def corrupt_description(original, rng):
    """Return the bytes of the file, with another value at a random depth of the JSON description."""
    members = original.members
    description = json.loads(members["operator.json"])
    parent = description
    while True:
        key = rng.choice(list(parent)) if isinstance(parent, dict) else rng.integers(len(parent))
        if not (isinstance(parent[key], dict | list) and parent[key] and rng.random() < 0.7):
            break
        parent = parent[key]
    values = [None, -1, 0, 10**30, 1e308, 1e-320, float("nan"), "", "ZYX", "two-level", [], [1, 2], {}, True]
    parent[key] = values[rng.integers(len(values))]
    return encode_members(members | {"operator.json": json.dumps(description)})


@pytest.mark.parametrize("method_name", METHODS)
@pytest.mark.parametrize("corrupt_file", [corrupt_bytes, corrupt_array, corrupt_description])
@pytest.mark.parametrize("version", ["version-1", "current"])
@pytest.mark.slow
def test_corrupt_file_is_rejected_or_gives_valid_operator(tmp_path, scene, version, method_name, corrupt_file):
    """Generates 7,200 files. The seed is fixed, because shrinking a corrupt zip file would not be informative."""
    if version == "current":
        original_path = tmp_path / "original.wop"
        train(scene.image, scene.strokes, method=scenes.METHODS[method_name]).save(original_path)
    else:
        original_path = RELEASED / f"{version}-{method_name}.wop"
    load(original_path)  # imports the method's modules, which must not count towards the peak memory
    rng = np.random.default_rng(0)
    image = rng.integers(0, 255, (2, 9, 12), np.uint8)
    original = OriginalFile(original_path.read_bytes(), read_members(original_path))
    occurrence_counts = Counter(corrupt_file(original, rng) for _ in range(400))  # about half are duplicates
    rejected_count = 0
    path = tmp_path / "a.wop"
    for data, occurrence_count in occurrence_counts.items():
        path.unlink(missing_ok=True)  # ext4 flushes a file that is truncated and written again
        path.write_bytes(data)
        tracemalloc.start()
        try:
            operator = load(path)
        except OperatorFileError:
            rejected_count += occurrence_count
            continue
        finally:
            _, peak_bytes = tracemalloc.get_traced_memory()
            tracemalloc.stop()
            assert peak_bytes < 2**25
        assert np.isin(operator.predict(image, axes="ZYX", report=lambda message: None), operator.classes).all()
        assert len(operator.explain(image, (0, 3, 3), axes="ZYX").votes) == len(operator.windows)
    assert rejected_count > 100
