"""Intensity normalisation: estimating and undoing an image's exposure and shading, block by block.

`block_grid` divides an image into blocks. `cells` summarises the pixels of one, and `parameters` is what an operator
stores about such summaries. `likelihood`, `optimisation` and `proposals` fit illuminations to them, and `comparison`
and `selection` decide which one the data support. `fields` blends the illuminations of neighbouring blocks, and
`correction` applies the result. `normalised_image` runs these steps on demand. Only training imports `fit`.
"""
