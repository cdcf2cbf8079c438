"""Fitting a `Normalisation` to the labelled blocks of the training images. Prediction does not import this package."""
