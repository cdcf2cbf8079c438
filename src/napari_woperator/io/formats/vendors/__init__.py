"""Readers of the microscope vendors' proprietary formats. Each needs a package of the `formats` extra."""
