"""Resampling and intensity normalisation, which precede every method."""
