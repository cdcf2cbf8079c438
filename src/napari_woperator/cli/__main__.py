"""The entry point of `python -m napari_woperator.cli`."""

from . import main

main()
