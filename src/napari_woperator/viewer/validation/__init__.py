"""Validating the segmentation of the open images, or of a finished batch, on randomly sampled points."""
