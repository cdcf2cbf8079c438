"""Training of the papers' methods. The entry points are `single_window.py` and `two_level.py`.

Both select points by the criterion in `entropy.py`. A single window is found by `sffs.py` or `branch_and_bound.py`.
The sub-windows of a two-level operator come from `strategies.py`, which uses `forward_selection.py`, `parity.py` and
`interaction.py`.
"""
