"""Exception types that callers can distinguish."""


class InputError(ValueError):
    """An image, label array, file or setting is invalid. The message is shown to the user without a traceback."""


class TooFewClassesError(InputError):
    """The labels contain fewer than two classes."""


class OperatorFileError(InputError):
    """A file is not an operator that this release can load."""


class Cancelled(Exception):
    """Raised from a `progress` callback to cancel the computation."""
