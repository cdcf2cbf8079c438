"""Analyses: several named object sets from one prediction, with their relations, measurements and kinds.

`definition` is the description that an operator stores. `extraction` labels each set, by instance splitting, by
`growth` from seeds over `growth_costs`, or by `expansion`. `tables` measures the sets, with the columns of `relations`
for parents and children, and those of `kinds`. `pipeline` runs these steps.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
