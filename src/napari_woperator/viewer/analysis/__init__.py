"""Named object sets and the kinds of their objects, in a viewer.

`editing` changes the analysis of the project, and `extraction` finds its sets. `importing` makes a set of a Labels
layer. `labelling` records clicks on objects, from which `classification` derives the kind of every object.
"""
