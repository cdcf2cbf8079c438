"""Compilation, threads, caches and buffers."""
