"""Training a `MultiscaleModel`: selecting windows and fitting their tables. Start at `pipeline`."""
