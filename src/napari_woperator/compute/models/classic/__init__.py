"""The methods of the two papers: `SingleWindow` (Martins, Cesar and Barrera) and `TwoLevel` (Santos and Hirata).

The modules of this package predict. Training, which prediction never imports, is in `fit`.
"""
