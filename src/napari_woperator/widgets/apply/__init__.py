"""The Apply widget: segmenting layers and directories."""
