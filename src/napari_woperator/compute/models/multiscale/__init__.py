"""The default method: a cascade of two stages, each a sum of look-up tables on multi-resolution feature maps.

`model` applies a trained cascade, and `fit` trains one.
"""
