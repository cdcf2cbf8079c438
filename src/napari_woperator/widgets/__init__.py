"""The dock widgets: thin magicgui containers over `napari_woperator.viewer`."""
