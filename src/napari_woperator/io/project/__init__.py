"""Project files (.wopproj), which store the annotations of all training images, the classes and the settings."""
