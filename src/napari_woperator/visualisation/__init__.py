"""Matplotlib figures and text that describe operators and measurements."""
