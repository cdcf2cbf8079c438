"""The part of training that concerns objects. Prediction does not import this package.

`pipeline` runs the steps. The `marked_objects` under strokes limit the speck thresholds. If there are
`instance_annotations`, a seed model is trained on their `seed_labels`, and `watershed_search` finds the parameters that
reproduce them best.
"""
