"""Layers that display the project model and write the edits of the user back to it."""
