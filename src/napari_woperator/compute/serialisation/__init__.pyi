from .atomic_write import write_atomically as write_atomically
from .keys import Key as Key
from .keys import Record as Record
from .keys import decode_record as decode_record
from .keys import encode_record as encode_record
from .schema import ANALYSIS as ANALYSIS
from .schema import METHOD as METHOD
from .schema import OBJECT_FILTERS as OBJECT_FILTERS
