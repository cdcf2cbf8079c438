from .buffer_pool import allocate_array as allocate_array
from .parallel import get_thread_count as get_thread_count
from .parallel import map_in_threads as map_in_threads
from .progress import ProgressCallback as ProgressCallback
from .progress import create_subrange_callback as create_subrange_callback
from .progress import ignore_progress as ignore_progress
from .progress import split_progress as split_progress
