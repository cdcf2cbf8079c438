"""Images, axes, calibration, boxes and labels: the types that all packages share."""
