from .corrections import POINT_COUNTS as POINT_COUNTS
from .corrections import CorrectionKind as CorrectionKind
from .corrections import TrackPoint as TrackPoint
