"""Arguments and options that several commands share, and their parsers."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from ..compute import InputError

OperatorArgument = Annotated[Path, Argument(metavar="OPERATOR", help="A .wop file.")]
AxesOption = Annotated[
    str | None,
    Option("--axes", metavar="LETTERS", help="The image axes, from TZCYXS, such as ZYX. Overrides the file metadata."),
]
SpacingOption = Annotated[
    str | None,
    Option("--spacing", metavar="[Z,]Y,X", help="The pixel size in micrometers. Overrides the file metadata."),
]
ZeroIsClassOption = Annotated[
    bool | None,
    Option("--zero-is-class/--zero-is-unlabelled", help="Whether the label 0 is a class, as in a dense mask."),
]
ChannelsOption = Annotated[
    str | None,
    Option(
        "--channels",
        metavar="A,B",
        help="The channels to read, by name or number from 1. By default all, or the operator's.",
    ),
]
ScenesOption = Annotated[
    list[str] | None,
    Option(
        "--scene",
        help="The scene of a multi-scene file, by name or number from 1. Specify it once, or once per pair of files.",
    ),
]
JsonOption = Annotated[bool, Option("--json", help="Print the result as JSON.")]


def parse_spacing(text: str | None) -> tuple[float, ...] | None:
    """Parse the value of --spacing, or return None if the option is absent."""
    if text is None:
        return None
    try:
        return tuple(float(number) for number in text.split(","))
    except ValueError:
        raise InputError(f"--spacing takes numbers separated by commas, such as 2,0.5,0.5; got {text!r}.") from None


def parse_scenes(texts: Sequence[str] | None) -> list[int | str]:
    """Parse the values of --scene as numbers or names."""
    from ..io.reading import parse_number_or_name

    return [parse_number_or_name(text) for text in texts or ()]


def group_file_pairs(paths: Sequence[Path], second_role: str) -> list[tuple[Path, Path]]:
    """Group `paths` into consecutive pairs. `second_role` names the second file of a pair in the error message."""
    if len(paths) % 2:
        raise InputError(f"Files must be pairs of an image and its {second_role}, but {paths[-1]} is left over.")
    return list(zip(paths[::2], paths[1::2], strict=True))
