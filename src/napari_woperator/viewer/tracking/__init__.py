"""Tracking in the viewer: `tracker` derives the tracks, `layers` displays them, `editor` corrects them by clicks."""
