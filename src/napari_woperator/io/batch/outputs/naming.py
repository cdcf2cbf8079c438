"""Assigning to each input the stem that the names of its results share."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from itertools import takewhile

from ...source import ImageSource

_MAX_SCENE_NAME_LENGTH = 60


def assign_stems(sources: Sequence[ImageSource], existing_stems: Sequence[Sequence[str]]) -> list[str]:
    """Return a distinct stem for each of `sources`.

    The stem is the name of the source. Sources with equal names are distinguished by the directories below their
    common ancestor and by their file suffixes, and as a last resort by a counter.

    Parameters
    ----------
    sources : sequence of ImageSource
    existing_stems : sequence of sequence of str
        For each source, the stems of its existing results. It keeps one of these if possible.

    Returns
    -------
    list of str
        Independent of the order of `sources`, and distinct under `normalise_name`.
    """
    default_stems = _get_default_stems(sources)
    order = sorted(range(len(sources)), key=lambda index: sources[index].path)
    stems: dict[int, str] = {}
    used_stems: set[str] = set()
    for index in order:
        available_stems = [stem for stem in existing_stems[index] if normalise_name(stem) not in used_stems]
        if available_stems:
            default_stem = default_stems[sources[index]]
            stems[index] = default_stem if default_stem in available_stems else available_stems[0]
            used_stems.add(normalise_name(stems[index]))
    for index in order:
        if index in stems:
            continue
        stem = default_stems[sources[index]]
        counter = 1
        while normalise_name(stem) in used_stems:
            counter += 1
            stem = f"{default_stems[sources[index]]}_{counter}"
        stems[index] = stem
        used_stems.add(normalise_name(stem))
    return [stems[index] for index in range(len(sources))]


def normalise_name(name: str) -> str:
    """Return a key that is equal for names that denote one file on Windows or macOS."""
    return unicodedata.normalize("NFC", name).casefold()


def _get_default_stems(sources: Sequence[ImageSource]) -> dict[ImageSource, str]:
    """Return the name of each source, qualified by directories and file suffix where names are equal."""
    groups = defaultdict(list)
    for source in sources:
        groups[normalise_name(_get_image_stem(source))].append(source)
    stems = {}
    for group in groups.values():
        directories_by_depth = zip(*(source.path.parent.parts for source in group), strict=False)
        common_depth = len(list(takewhile(lambda directories: len(set(directories)) == 1, directories_by_depth)))
        has_mixed_suffixes = len({source.path.suffix for source in group}) > 1
        for source in group:
            parts = [*source.path.parent.parts[max(common_depth, 1) :], _get_image_stem(source)]
            if has_mixed_suffixes:
                parts.append(source.path.suffix[1:])
            stems[source] = "_".join(parts)
    return stems


def _get_image_stem(source: ImageSource) -> str:
    """Return the name of `source`, without the characters of its scene name that are unsafe in file names."""
    if not source.scene_name or not source.name.endswith(f" {source.scene_name}"):
        return source.name
    scene = re.sub(r"[^\w+-]+", "-", source.scene_name).strip("-")[:_MAX_SCENE_NAME_LENGTH]
    return f"{source.name.removesuffix(f' {source.scene_name}')}_{scene}"
