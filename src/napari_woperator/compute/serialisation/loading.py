"""Loading of an operator from a .wop file."""

import os
from pathlib import Path

from pydantic import ValidationError

from ..errors import OperatorFileError
from ..operator import Operator
from .container import read_container
from .record import OperatorRecord


def load(path: str | os.PathLike[str]) -> Operator:
    """Load and validate an operator.

    Parameters
    ----------
    path : str or path-like
        A .wop file of this or an earlier format version.

    Returns
    -------
    Operator

    Raises
    ------
    OperatorFileError
        If the file is corrupt, is not a .wop file, or has a newer format version.
    """
    with Path(path).open("rb") as file:
        try:
            return Operator(OperatorRecord.deserialise(*read_container(file)))
        except ValidationError as error:
            first_error = error.errors()[0]
            location = ".".join(map(str, first_error["loc"]))
            reason = f"{location}: {first_error['msg']}" if location else first_error["msg"]
        except KeyError as error:
            reason = f"{error} is missing or unknown"
        except Exception as error:  # zipfile, zlib, json and NumPy raise different types for corrupt data
            reason = str(error)
    raise OperatorFileError(f"{Path(path).name} is not a usable operator file: {reason}")
