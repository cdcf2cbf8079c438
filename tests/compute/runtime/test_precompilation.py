"""Kernels are precompiled in worker processes, and their disk cache is invalidated when a dependency changes."""

import os
import subprocess
import sys

import pytest

from napari_woperator.compute.features import packed
from napari_woperator.compute.models.multiscale import lookup
from napari_woperator.compute.runtime import jit

COMPARE_SIGNATURES_SCRIPT = """
import gc, numba, numpy as np
from numba.core.sigutils import normalize_signature
from napari_woperator import samples
from napari_woperator.compute import Multiscale, train
from napari_woperator.compute.runtime.jit import KERNEL_SIGNATURES

sample = samples.textures()
for labels, smoothing in ((np.minimum(sample.strokes, 2), 1), (sample.strokes, 8)):
    operator = train(sample.image, labels, method=Multiscale(smoothing=smoothing))
    operator.predict(sample.image)
    operator.predict_proba(sample.image)
kernels = [item for item in gc.get_objects() if isinstance(item, numba.core.registry.CPUDispatcher)]
used = {(kernel, types) for kernel in kernels if "woperator" in kernel.__module__ for types in kernel.signatures}
registered = {(kernel, normalize_signature(arguments)[0]) for kernel, arguments in KERNEL_SIGNATURES}
print(*sorted(kernel.__name__ for kernel, _ in registered - used), "|")
print(*sorted(kernel.__name__ for kernel, _ in used - registered), "|")
print(sum(kernel.stats.cache_misses.total() for kernel, _ in used))
"""
OPTIONAL_KERNELS = {"_blur_yx", "_update_argmax", "_compute_relative_softmax", "apply_three_tap_filter"}
"""Only some images and settings need these, so not all of their signatures are registered."""

EXAMPLE_MODULE = """
from napari_woperator.compute.runtime.jit import KERNEL_SIGNATURES, kernel, register_signature

KERNEL_SIGNATURES.clear()

@register_signature("i8")
@kernel
def double_value(x):
    return 2 * x
"""
PRECOMPILE_SCRIPT = """
import sys
sys.path.append({directory!r})
from example_module import double_value
from napari_woperator.compute.runtime import precompilation

precompilation.compile_unclaimed_kernels = lambda *_: None  # only the worker process compiles
precompilation.precompile_kernels({threads})
print(double_value(4), double_value.stats.cache_hits.total(), double_value.stats.cache_misses.total())
"""


def run_python(code, **environment):
    return subprocess.check_output([sys.executable, "-c", code], env=os.environ | environment, text=True).strip()


@pytest.mark.slow
def test_registered_signatures_match_used_signatures():
    for _ in range(2):
        unused, unregistered, miss_count = run_python(COMPARE_SIGNATURES_SCRIPT, NUMBA_NUM_THREADS="1").split("|")
        if int(miss_count) == 0:  # During compilation, kernels that other kernels call also get signatures.
            break
    assert not unused
    assert set(unregistered.split()) <= OPTIONAL_KERNELS


@pytest.mark.parametrize(("threads", "hit_count", "miss_count"), [(2, 1, 0), (1, 0, 1)])
@pytest.mark.slow
def test_worker_process_fills_disk_cache(tmp_path, threads, hit_count, miss_count):
    (tmp_path / "example_module.py").write_text(EXAMPLE_MODULE)
    script = PRECOMPILE_SCRIPT.format(directory=str(tmp_path), threads=threads)
    assert run_python(script, NUMBA_CACHE_DIR=str(tmp_path)) == f"8 {hit_count} {miss_count}"


def test_module_hash_depends_on_constants_of_imported_modules(monkeypatch):
    def compute_hash():
        jit._hash_module.cache_clear()
        return jit._hash_module(lookup.__name__)

    original_hash = compute_hash()
    with monkeypatch.context() as patch:
        patch.setattr(packed, "MARGIN", packed.MARGIN + 1)
        assert compute_hash() != original_hash
    assert compute_hash() == original_hash
