"""Stored validation points, and the estimates that they give for a batch."""
