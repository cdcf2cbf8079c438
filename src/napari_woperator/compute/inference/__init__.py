"""Applying a trained model to an image, tile by tile."""
