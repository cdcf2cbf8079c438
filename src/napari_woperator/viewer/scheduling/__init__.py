"""Background tasks, and results that are recomputed when their inputs change."""
