"""The Train widget: projects, training images, classes and the settings of the method."""
