from .registry import OPPONENT_NAMES as OPPONENT_NAMES
from .registry import SPEC_BY_MAP_NAME as SPEC_BY_MAP_NAME
from .spec import Description as Description
