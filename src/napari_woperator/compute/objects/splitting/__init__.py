"""Instance splitting: from the object scores of one class to an image of object ids.

`height_map` combines the scores with the distance from the class's boundary (`distances`). `watershed` divides each
tile of that map into `fragments`, and finds the `contacts` between them. `region_graph` stitches the tiles of a frame.
`region_merging` agglomerates its fragments into objects by the `merge_criteria`, which compare their `shapes` as
`parameters` specify. `labelling` runs these steps over an image of any size.
"""
