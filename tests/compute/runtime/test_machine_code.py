"""The table look-up must compile to a byte shuffle. Run these tests on each kind of processor."""

import re

import llvmlite.binding as llvm
import numba
import numpy as np
import pytest

from napari_woperator.compute.runtime import simd, vector_ir

IS_ARM = llvm.get_process_triple().startswith(("aarch64", "arm64"))
SHUFFLE_INSTRUCTION = "tbl" if IS_ARM else "vpshufb"
SHUFFLE_WIDTH = 16 if IS_ARM else 32
"""The number of pixels that one instruction looks up."""
LANE_MOVE_PATTERN = r"^\s+(v?pextr[bw]|v?pinsr[bw]|[su]mov|ins)\b"
"""The instructions that move single lanes, which a scalar look-up needs."""


def compile_single_lookup():
    """Return a function that looks up one vector of patterns in one table, and its assembly."""

    @numba.njit(no_cfunc_wrapper=True)
    def add_entries(sums, patterns, tables):
        simd.add_table_entries(sums, 0, patterns, simd.LANES, tables, 0, (0, 1))

    signature = (numba.int16[::1], numba.uint8[::1], numba.int8[::1])
    add_entries.compile(signature)
    return add_entries, add_entries.inspect_asm(signature)


def assert_lookup_is_correct(add_entries):
    rng = np.random.default_rng(0)
    patterns = rng.integers(simd.TABLE_SIZE, size=simd.LANES, dtype=np.uint8)
    table = rng.integers(-128, 128, simd.TABLE_SIZE, np.int8)
    sums = np.zeros(simd.LANES, np.int16)
    add_entries(sums, patterns, table)
    np.testing.assert_array_equal(sums, table[patterns])


@pytest.mark.skipif(
    not (IS_ARM or llvm.get_host_cpu_features().get("avx2")), reason="this processor has neither NEON nor AVX2"
)
def test_lookup_is_one_shuffle_per_register():
    add_entries, assembly = compile_single_lookup()
    assert_lookup_is_correct(add_entries)
    shuffles = re.findall(rf"^\s+{SHUFFLE_INSTRUCTION}\b", assembly, re.MULTILINE)
    assert len(shuffles) == simd.LANES // SHUFFLE_WIDTH
    assert re.findall(LANE_MOVE_PATTERN, assembly, re.MULTILINE) == []


def test_portable_lookup_is_correct(monkeypatch):
    monkeypatch.setattr(vector_ir, "_get_target", lambda context: ("generic", []))
    add_entries, _ = compile_single_lookup()
    assert_lookup_is_correct(add_entries)
