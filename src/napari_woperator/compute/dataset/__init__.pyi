from .sampling import validate_label_ids as validate_label_ids
