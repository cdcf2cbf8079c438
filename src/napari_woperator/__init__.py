"""Trainable segmentation with look-up tables on windows chosen by conditional entropy."""
