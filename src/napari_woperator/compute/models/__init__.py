"""The pixel classifiers: the default multiscale method and the two methods of the papers."""
