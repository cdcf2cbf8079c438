"""Grouping files into images by a file name pattern, whose {T}, {Z} and {C} match the frame, slice and channel."""

import itertools
import math
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from tifffile import natural_sorted

from ..compute import InputError
from .formats.registry import get_image_stem
from .source import ImageSource, StackedAxis

_PLACEHOLDER = re.compile(r"\{([TZC])\}", re.IGNORECASE)
_VALUE_REGEXES = {"T": r"\d+", "Z": r"\d+", "C": r"[^\W_]+"}
_COUNTER_PREFIX_REGEX = r"(?i)(?<![a-z])(?:t|time|z|slice|c|ch|channel|w)[_-]?"
_COUNTER = re.compile(_COUNTER_PREFIX_REGEX + r"\d+")
_CHANNEL_SUFFIX = re.compile(r"(?<=[_\- ])[^\W\d_][^\W_]*$")


def has_placeholder(text: str) -> bool:
    """Return whether `text` contains {T}, {Z} or {C}."""
    return bool(_PLACEHOLDER.search(text))


def has_sequence_names(paths: Iterable[Path]) -> bool:
    """Return whether some `paths` differ only in a counter such as "z01". It is a hint: "C01" could also be a well."""
    templates = [path.parent / _COUNTER.sub("#", path.name) for path in paths]
    return len(set(templates)) < len(templates)


def has_channel_names(paths: Iterable[Path]) -> bool:
    """Return whether some `paths` differ only in a last word, such as "_DAPI" and "_GFP". It is only a hint."""
    templates = [path.parent / _CHANNEL_SUFFIX.sub("#", get_image_stem(path)) for path in paths]
    return len(set(templates)) < len(templates)


def group_files(
    paths: Iterable[Path], pattern: str, *, match_full_name: bool = False
) -> tuple[list[ImageSource], list[Path]]:
    """Group the files of one directory whose names differ only at the placeholders of `pattern`.

    Parameters
    ----------
    paths : iterable of Path
    pattern : str
        Text with each of {T}, {Z} and {C} at most once, in which "*" matches anything. Case is ignored.
    match_full_name : bool, optional
        Whether `pattern` must match the entire file name, and not only a part of it.

    Returns
    -------
    sources : list of ImageSource
        One for each group. A group with a duplicate or a gap has a `problem`.
    unmatched_paths : list of Path
    """
    regex = _compile_pattern(pattern)
    groups = defaultdict(list)
    unmatched_paths = []
    for path in paths:
        match = regex.fullmatch(path.name) if match_full_name else regex.search(path.name)
        if match:
            groups[path.parent, *_split_at_placeholders(match)].append((path, match))
        else:
            unmatched_paths.append(path)
    return [_create_source(members) for members in groups.values()], unmatched_paths


def _compile_pattern(pattern: str) -> re.Pattern[str]:
    """Translate `pattern` to a regular expression with a named group for each placeholder."""
    tokens = _PLACEHOLDER.split(pattern.strip())
    literals = tokens[::2]
    letters = [letter.upper() for letter in tokens[1::2]]
    if not letters or len(set(letters)) < len(letters) or re.search("[{}]", "".join(literals)):
        raise InputError(
            "A pattern must have at least one of {T}, {Z} and {C}, each at most once, and no other braces, "
            f"as in _z{{Z}}_ch{{C}}; got {pattern!r}."
        )
    literal_regexes = [".*?".join(map(re.escape, literal.split("*"))) for literal in literals]
    group_regexes = [f"(?P<{letter}>{_VALUE_REGEXES[letter]})" for letter in letters]
    pairs = itertools.zip_longest(literal_regexes, group_regexes, fillvalue="")
    return re.compile("".join(literal + group for literal, group in pairs), re.IGNORECASE)


def _split_at_placeholders(match: re.Match[str]) -> list[str]:
    """Return the parts of the matched file name before, between and after the values of the placeholders."""
    parts = []
    position = 0
    for letter in match.groupdict():
        parts.append(match.string[position : match.start(letter)])
        position = match.end(letter)
    return [*parts, match.string[position:]]


def _create_source(members: list[tuple[Path, re.Match[str]]]) -> ImageSource:
    """Return the source of one group, given each file's path and match."""
    first_path, first_match = members[0]
    letters = [letter for letter in "TZC" if letter in first_match.groupdict()]
    paths = [path for path, _ in members]
    indices = [tuple(_strip_leading_zeros(match[letter]) for letter in letters) for _, match in members]
    axes = tuple(
        StackedAxis(letter, tuple(natural_sorted(list({index[axis] for index in indices}))))
        for axis, letter in enumerate(letters)
    )
    files = dict(zip(indices, paths, strict=True))
    error_message = _describe_sequence_error(axes, files, paths)
    ranks = [{value: rank for rank, value in enumerate(axis.values)} for axis in axes]
    raster_order = sorted(files, key=lambda index: [rank[value] for rank, value in zip(ranks, index, strict=True)])
    return ImageSource(
        tuple(files[index] for index in raster_order),
        stacked=tuple(axis for axis in axes if len(axis.values) > 1 or axis.axis == "C"),
        name=_derive_group_name(first_path, first_match),
        problem=f"{first_path} and the other files of its group: {error_message}" if error_message else None,
    )


def _strip_leading_zeros(value: str) -> str:
    return str(int(value)) if value.isdecimal() else value


def _derive_group_name(path: Path, match: re.Match[str]) -> str:
    """Return the stem of `path` without the counters and their prefixes, or its directory's name if that is empty."""
    *leading_parts, last_part = _split_at_placeholders(match)
    parts = [re.sub(_COUNTER_PREFIX_REGEX + "$", "", part) for part in leading_parts]
    parts.append(get_image_stem(Path("_" + last_part)))  # without "_", a bare ".tif" would count as a stem
    return "_".join(filter(None, (part.strip("_- .") for part in parts))) or path.parent.name


def _describe_sequence_error(
    axes: tuple[StackedAxis, ...], files: Mapping[tuple[str, ...], Path], paths: Sequence[Path]
) -> str | None:
    """Return a message that names the first duplicate or gap, or None. `files` has one of `paths` for each index."""
    if len(files) < len(paths):
        duplicate = min(set(paths) - set(files.values()))
        return f"two of them have the same numbers, one of which is {duplicate.name}."
    missing_count = math.prod(len(values) for _, values in axes) - len(files)
    if missing_count:
        grid = itertools.product(*(values for _, values in axes))
        first_missing = next(index for index in grid if index not in files)
        location = ", ".join(f"{letter} {value}" for (letter, _), value in zip(axes, first_missing, strict=True))
        if missing_count > 1:
            return f"there is no file for {location}, nor for {missing_count - 1} more."
        return f"there is no file for {location}."
    for letter, values in axes:
        if letter == "C":  # channel numbers, such as wavelengths, need not be consecutive
            continue
        neighbours = list(itertools.pairwise(map(int, values)))
        stride = min((later - earlier for earlier, later in neighbours), default=1)
        for earlier, later in neighbours:
            if later - earlier > stride:
                return f"there is no file for {letter} {earlier + stride}."
    return None
