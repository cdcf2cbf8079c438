"""Caches for pure functions of napari and vispy, whose results every new layer or viewer would compute again."""

import inspect
from functools import cache
from types import MethodType

import numpy as np
from napari.utils.events import EventEmitter
from vispy.visuals.text.text import SDFRendererCPU

_glyph_bitmaps = {}


def cache_glyph_rendering(monkeypatch):
    """Compute the signed distance field of each glyph once, instead of once for each canvas."""
    render_to_texture = SDFRendererCPU.render_to_texture

    def render_cached_glyph(renderer, data, texture, offset, size):
        width, height = size
        key = (data.tobytes(), data.shape, width, height)
        if key not in _glyph_bitmaps:
            bitmap = np.empty((height, width, 3), np.uint8)
            render_to_texture(renderer, data, bitmap, (0, 0), size)
            _glyph_bitmaps[key] = bitmap
        x, y = offset
        texture[y : y + height, x : x + width, :] = _glyph_bitmaps[key]

    monkeypatch.setattr(SDFRendererCPU, "render_to_texture", render_cached_glyph)


def cache_callback_signatures(monkeypatch):
    """Inspect the signature of a method once, instead of whenever an instance is connected to an event."""
    check_signature = getattr(EventEmitter, "_check_signature", None)
    if check_signature is None:  # It is private, so another release of napari may lack it.
        return

    @cache
    def check_method_signature(function):
        return check_signature(MethodType(function, object()))

    def check_cached_signature(callback):
        if isinstance(callback, EventEmitter):
            return check_method_signature(type(callback).__call__)
        if inspect.ismethod(callback):
            return check_method_signature(callback.__func__)
        return check_signature(callback)

    monkeypatch.setattr(EventEmitter, "_check_signature", staticmethod(check_cached_signature))
