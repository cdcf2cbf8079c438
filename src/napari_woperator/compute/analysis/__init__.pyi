from .extraction import SetExtractor as SetExtractor
from .kinds import classify_set as classify_set
from .tables import measure_sets as measure_sets
