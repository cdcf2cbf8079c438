"""Conversion between vector geometry (outlines, regions, window diagrams) and an image's pixel grid."""
